"""The correntropy MACE as a verifier: one for each partition, on the filter's own window.

`filters.correntropy_bank` has the maths.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from streamdet.features.pyramid import Pyramid
from streamdet.filters.correntropy_bank import KernelTable, quantise
from streamdet.kernels.jit import inline, kernel
from streamdet.kernels.simd import WIDTH, filled, in_strips, in_whole_vectors, load, total
from streamdet.kernels.windows import cut, mix_channels, standardise
from streamdet.parts import Floats, require_shape
from streamdet.verifiers.protocol import Scorer, Verifier, Windows

_NO_MIXING = np.empty((0, 0, 0), np.float32)
_cut, _standardise, _quantise = inline(cut), inline(standardise), inline(quantise)


class Solutions(NamedTuple):
    """A group's filters, each (terms, channels, rows, cols), and the table that they share."""

    table: KernelTable
    planes: Iterable[np.ndarray]
    standardised: bool = True


class Correntropy(Verifier):
    kind: str = "correntropy"
    levels: Floats  # (terms, grey levels): the centred kernel features φ
    planes: Floats  # (partitions, terms, channels, rows, cols): the h_r
    standardised: bool = True  # whether a window first gets zero mean and unit variance

    @classmethod
    def fit(cls, samples: Solutions) -> Self:
        planes = np.array(list(samples.planes), np.float32)
        return cls(levels=samples.table.levels, planes=planes, standardised=samples.standardised)

    def check(self, windows: Windows) -> None:
        count, rows, cols = windows.masks.shape
        require_shape("levels", self.levels, None, None)
        terms, channels = len(self.levels), windows.features.channels
        require_shape("planes", self.planes, count, terms, channels, rows, cols)

    def scorer(self, windows: Windows) -> Scorer:
        # Terms go innermost. The table's last level is zero, for missing cells.
        table = in_strips(np.pad(self.levels.T, ((0, 1), (0, 0))))
        weights = np.moveaxis(self.planes, 1, -1).reshape(len(self.planes), -1)
        arrays = windows.masks, table, in_whole_vectors(weights, WIDTH), len(self.levels)
        features, turns = windows.features, windows.angles != (0.0,)

        def score(pyramid: Pyramid, peaks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            out = np.empty(len(chosen))
            mixing = features.turning(peaks["angle"][chosen]) if turns else None
            mixing = _NO_MIXING if mixing is None else mixing
            for level in set(peaks["level"][chosen].tolist()):
                planes = pyramid.planes(features, windows.scales[level])
                assert planes is not None
                values, valid, _ = planes
                _outputs(
                    values, valid, peaks, chosen, level, mixing, *arrays, self.standardised, out
                )
            return out

        return score


@inline
def _output(table: np.ndarray, h: np.ndarray, terms: int, grey: np.ndarray) -> float:
    """The elements past the last term read the next cells' weights, but meet zeros in the table."""
    a = b = c = d = filled(0)
    for strip in range(len(table)):
        phi, at = table[strip], strip * WIDTH
        for i in range(grey.size // 4):
            a += load(phi, grey[4 * i] * WIDTH) * load(h, at)
            b += load(phi, grey[4 * i + 1] * WIDTH) * load(h, at + terms)
            c += load(phi, grey[4 * i + 2] * WIDTH) * load(h, at + 2 * terms)
            d += load(phi, grey[4 * i + 3] * WIDTH) * load(h, at + 3 * terms)
            at += 4 * terms
        for i in range(grey.size % 4):
            a += load(phi, grey[grey.size // 4 * 4 + i] * WIDTH) * load(h, at + i * terms)
    return total(a + b + c + d)


@inline
def _restrict(present: np.ndarray, mask: np.ndarray) -> int:
    """Keep only the cells in `mask`, and return its area."""
    area = np.int32(0)
    for i in range(mask.size):
        present[i] &= mask[i]
        area = np.int32(area + mask[i])
    return int(area)


@inline
def _blank(grey: np.ndarray, present: np.ndarray, level: int) -> None:
    for start in range(0, grey.size, present.size):
        channel = grey[start:]
        for i in range(present.size):
            channel[i] = channel[i] if present[i] else np.uint32(level)


@kernel
def _outputs(
    planes: np.ndarray,
    valid: np.ndarray,
    peaks: np.ndarray,
    chosen: np.ndarray,
    level: int,
    mixing: np.ndarray,
    masks: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    terms: int,
    standardised: bool,
    out: np.ndarray,
) -> None:
    """Fill `out` for the `chosen` peaks that are at `level`. `mixing` is theirs too, or empty."""
    window = np.empty((planes.shape[0], masks.shape[1], masks.shape[2]), np.float32)
    unmixed, present = np.empty_like(window), np.empty(masks.shape[1:], np.bool_)
    grey = np.empty(window.size, np.uint32)
    flat, seen, levels = window.reshape(-1), present.reshape(-1), table.shape[1] - 1
    areas, by_channel = masks.reshape(len(masks), -1), (len(window), seen.size)
    for i in range(len(chosen)):
        peak = peaks[chosen[i]]
        if peak.level != level:
            continue
        target = unmixed if len(mixing) else window
        _cut(planes, valid, peak.row, peak.col, peak.angle, target, present)
        if len(mixing):
            mix_channels(unmixed.reshape(by_channel), mixing[i], window.reshape(by_channel))
        cells = area = _restrict(seen, areas[peak.partition])
        if standardised:
            cells = _standardise(window, present)
        _quantise(flat, levels, grey)
        _blank(grey, seen, levels)
        # Over part of a window, this keeps the spread that clutter gives over a whole one.
        out[i] = _output(table, weights[peak.partition], terms, grey) * np.sqrt(
            area / max(cells, 1)
        )
