"""The correntropy MACE verifier, and its fusion with the MACH score.

With the kernel expanded as κ(u − v) ≈ Σ_r φ_r(u) φ_r(v), the paper's output (11) for a window z
is Σ_r ⟨φ_r(z), h_r⟩. Training supplies φ as a table over grey levels, and the planes h_r.
"""

import numpy as np

from streamdet.detection.compiled import kernel
from streamdet.detection.windows import cut, standardise

# The table's grey levels span these many standard deviations about the window's mean.
LOWEST, HIGHEST = -4.0, 4.0


@kernel
def quantise(window: np.ndarray, levels: int, out: np.ndarray) -> None:
    """The grey level of each value of a flat, standardised window."""
    gain, last = np.float32((levels - 1) / (HIGHEST - LOWEST)), np.float32(levels - 1)
    for i in range(window.size):
        level = (window[i] - np.float32(LOWEST)) * gain + np.float32(0.5)
        level = level if level > 0 else np.float32(0)
        out[i] = np.int32(level if level < last else last)


@kernel
def verify(
    planes: np.ndarray,
    valid: np.ndarray,
    peaks: np.ndarray,
    masks: np.ndarray,
    levels: np.ndarray,
    verifiers: np.ndarray,
    fusion: np.ndarray,
    min_score: float,
) -> None:
    """Set each peak's correntropy and logit. `levels` is empty for a group with no verifier.

    `fusion` holds the two weights and the bias.
    """
    window = np.empty((planes.shape[0], masks.shape[1], masks.shape[2]), np.float32)
    present = np.empty(masks.shape[1:], np.bool_)
    grey = np.empty(window.size, np.uint32)
    weights = np.empty(window.size, np.float32)
    for peak in peaks:
        peak.correntropy, peak.logit = np.nan, -np.inf
        if peak.score < min_score:
            continue
        peak.logit = fusion[0] * peak.score + fusion[2]
        if not levels.size:
            continue
        cut(planes, valid, peak.row, peak.col, peak.angle, window, present)
        mask, seen, area = masks[peak.partition].ravel(), present.ravel(), 0
        for i in range(mask.size):
            seen[i] &= mask[i]
            area += mask[i]
        cells = standardise(window, present)
        quantise(window.ravel(), levels.shape[1], grey)
        for k in range(planes.shape[0]):
            part = weights[k * seen.size :]
            for i in range(seen.size):
                part[i] = seen[i]
        total = np.float32(0)
        for term in range(levels.shape[0]):
            table, h = levels[term], verifiers[peak.partition, term].ravel()
            for i in range(h.size):
                total += h[i] * table[grey[i]] * weights[i]
        # Over part of a window, this keeps the spread that clutter gives over a whole one.
        peak.correntropy = total * np.sqrt(area / max(cells, 1))
        peak.logit += fusion[1] * peak.correntropy
