"""The correntropy MACE verifier, and its fusion with the MACH score.

With the kernel expanded as κ(u − v) ≈ Σ_r φ_r(u) φ_r(v), the paper's output (11) for a window z
is Σ_r ⟨φ_r(z), h_r⟩. Training supplies φ as a table over grey levels, and the planes h_r.
"""

import numpy as np

from streamdet.detection.compiled import inner, kernel, leaf
from streamdet.detection.lanes import LANES, filled, in_strips, in_whole_lanes, load, total
from streamdet.detection.windows import cut, standardise

# The table's grey levels span these many standard deviations about the window's mean.
LOWEST, HIGHEST = -4.0, 4.0


def by_cell(levels: np.ndarray, verifiers: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """A group's arrays as `verify` reads them, with the terms innermost, and how many those are.

    The table is (strips, grey levels + 1, LANES), and its last level is zero, for missing cells.
    """
    flat = np.moveaxis(verifiers, 1, -1).reshape(len(verifiers), -1)
    return in_strips(np.pad(levels.T, ((0, 1), (0, 0)))), in_whole_lanes(flat, LANES), len(levels)


@leaf
def quantise(window: np.ndarray, levels: int, out: np.ndarray) -> None:
    """The grey level of each value of a flat, standardised window."""
    gain, last = np.float32((levels - 1) / (HIGHEST - LOWEST)), np.float32(levels - 1)
    for i in range(window.size):
        level = (window[i] - np.float32(LOWEST)) * gain + np.float32(0.5)
        level = level if level > 0 else np.float32(0)
        out[i] = np.int32(level if level < last else last)


@inner
def _output(table: np.ndarray, h: np.ndarray, terms: int, grey: np.ndarray) -> float:
    """The lanes past the last term read the next cells' weights, but meet zeros in the table."""
    a = b = c = d = filled(0)
    for strip in range(len(table)):
        phi, at = table[strip], strip * LANES
        for i in range(grey.size // 4):
            a += load(phi, grey[4 * i] * LANES) * load(h, at)
            b += load(phi, grey[4 * i + 1] * LANES) * load(h, at + terms)
            c += load(phi, grey[4 * i + 2] * LANES) * load(h, at + 2 * terms)
            d += load(phi, grey[4 * i + 3] * LANES) * load(h, at + 3 * terms)
            at += 4 * terms
        for i in range(grey.size % 4):
            a += load(phi, grey[grey.size // 4 * 4 + i] * LANES) * load(h, at + i * terms)
    return total(a + b + c + d)


@inner
def _restrict(present: np.ndarray, mask: np.ndarray) -> int:
    """Keep only the cells in `mask`, and return its area."""
    area = np.int32(0)
    for i in range(mask.size):
        present[i] &= mask[i]
        area = np.int32(area + mask[i])
    return int(area)


@inner
def _blank(grey: np.ndarray, present: np.ndarray, level: int) -> None:
    for start in range(0, grey.size, present.size):
        channel = grey[start:]
        for i in range(present.size):
            channel[i] = channel[i] if present[i] else np.uint32(level)


@kernel
def verify(
    planes: np.ndarray,
    valid: np.ndarray,
    peaks: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    verifiers: np.ndarray,
    terms: int,
    min_score: float,
) -> None:
    """Set the correntropy of each peak that reaches `min_score`.

    `table`, `verifiers` and `terms` are from `by_cell`.
    """
    window = np.empty((planes.shape[0], masks.shape[1], masks.shape[2]), np.float32)
    present = np.empty(masks.shape[1:], np.bool_)
    grey = np.empty(window.size, np.uint32)
    flat, seen, levels = window.reshape(-1), present.reshape(-1), table.shape[1] - 1
    areas = masks.reshape(len(masks), -1)
    for peak in peaks:
        if peak.score < min_score:
            continue
        cut(planes, valid, peak.row, peak.col, peak.angle, window, present)
        area = _restrict(seen, areas[peak.partition])
        cells = standardise(window, present)
        quantise(flat, levels, grey)
        _blank(grey, seen, levels)
        output = _output(table, verifiers[peak.partition], terms, grey)
        # Over part of a window, this keeps the spread that clutter gives over a whole one.
        peak.correntropy = output * np.sqrt(area / max(cells, 1))


@leaf
def fuse(peaks: np.ndarray, weights: tuple[float, float, float], min_score: float) -> None:
    """Set each peak's logit. `weights` are the score's and the correntropy's, and the bias."""
    for peak in peaks:
        peak.logit = weights[0] * peak.score + weights[2] if peak.score >= min_score else -np.inf
        if not np.isnan(peak.correntropy):
            peak.logit += weights[1] * peak.correntropy
