"""Correlates many filters with small planes, which are zero past their edges.

`correlator` gives each complex transform two tiles. Here a plane is often one tile, so a transform
carries two filters instead, and the zeros on the plane's two sides are shared by wrapping round.
"""

import math
from functools import lru_cache
from itertools import product

import numpy as np
import pyfftw

from streamdet.detection.correlator import principal_axes
from streamdet.detection.plans import TILE_SIZES, transform
from streamdet.kernels.jit import kernel
from streamdet.kernels.simd import WIDTH, filled, higher, load, store
from streamdet.kernels.tiles import multiply

_BATCH = 32  # transforms: as many as the highest rank needs
_AT_ONCE = 4  # filters that are mixed together
_Span = tuple[int, int]  # a tile's first position along one axis, and how many it gives


class PairedCorrelator:
    """`filters` is (count, channels, rows, cols), and may hang `pad` cells past each edge.

    With a `rank`, only that many basis filters are correlated, and each score is mixed from theirs.
    """

    def __init__(self, filters: np.ndarray, rank: int | None, pad: tuple[int, int]) -> None:
        self._pad, self._mixing = pad, np.empty((0, 0), np.float32)
        flat = filters.reshape(len(filters), -1)
        if rank is not None and rank < min(flat.shape):
            basis = principal_axes(flat)[1][:rank]
            mixing = np.pad(flat @ basis.T, ((0, -len(flat) % _AT_ONCE), (0, rank % 2)))
            self._mixing = np.ascontiguousarray(mixing, np.float32)
            filters = basis.reshape(rank, *filters.shape[1:])
        even = np.concatenate([filters, np.zeros_like(filters[: len(filters) % 2])])
        self._pairs = even[::2] - 1j * even[1::2]
        self._spectra: dict[tuple[int, int], np.ndarray] = {}

    def best_scores(self, planes: np.ndarray) -> np.ndarray | None:
        """The best filter's correlation, or zero, at each position. None if there is no position.

        Position (r, c) has the filter's first cell on `planes[:, r − pad[0], c − pad[1]]`.
        """
        channels, rows, cols = planes.shape
        height, downs = _tiling(rows, self._pairs.shape[2], self._pad[0])
        width, acrosses = _tiling(cols, self._pairs.shape[3], self._pad[1])
        if not (downs and acrosses):
            return None
        spectra = self._spectra_for(height, width)
        scores = np.zeros((sum(downs[-1]), sum(acrosses[-1])), np.float32)
        forward = transform(width, channels, True, height)
        (plan,) = forward.plans()
        for (row, down), (col, across) in product(downs, acrosses):
            top, left = row - self._pad[0], col - self._pad[1]
            part = planes[:, max(top, 0) : top + height, max(left, 0) : left + width]
            forward.values[:] = 0
            tile = forward.values[:, max(-top, 0) :, 2 * max(-left, 0) :: 2]
            tile[:, : part.shape[1], : part.shape[2]] = part
            plan.execute()
            for first in range(0, len(spectra), _BATCH):
                batch = spectra[first : first + _BATCH]
                inverse = transform(width, len(batch), False, height)
                steps = inverse.plans(across)
                multiply(forward.values, batch, inverse.values)
                for step in steps:
                    step.execute()
                _keep_best(inverse.values, self._mixing, row, col, down, across, scores)
        return scores

    def _spectra_for(self, height: int, width: int) -> np.ndarray:
        if (height, width) not in self._spectra:
            count, channels, rows, cols = self._pairs.shape
            forward = transform(width, channels, True, height)
            (plan,) = forward.plans()
            spectra = pyfftw.empty_aligned((count, *forward.values.shape), np.float32, n=64)
            for spectrum, pair in zip(spectra, self._pairs, strict=True):
                forward.values[:] = 0
                forward.values.view(np.complex64)[:, :rows, :cols] = pair / (height * width)
                plan.execute()
                spectrum[:] = forward.values
            self._spectra[height, width] = spectra
        return self._spectra[height, width]


@lru_cache(1024)
def _tiling(length: int, window: int, pad: int) -> tuple[int, list[_Span]]:
    """The cheapest size of tile along one axis, and the tiles."""
    positions, options = length + 2 * pad - window + 1, []
    # Larger tiles than 128 cells would need slow planning, and leave the cache.
    sizes = [size for size in TILE_SIZES if size >= 1.3 * window]
    for size in [size for size in sizes if size <= 128] or sizes[:1]:
        each = max(positions, 1) if size >= length + pad else size - window + 1
        spans = [(at, min(each, positions - at)) for at in range(0, positions, each)]
        options.append((len(spans) * size * math.log(size), size, spans))
    return min(options)[1:]


@kernel
def _keep_best(
    responses: np.ndarray,
    mixing: np.ndarray,
    row: int,
    col: int,
    down: int,
    across: int,
    scores: np.ndarray,
) -> None:
    """Raise a tile of `scores` to the best of `responses`, or of their mixtures, if any."""
    pairs, (count, rank) = len(responses), mixing.shape
    pitch = -(-across // WIDTH) * WIDTH
    lines, best = np.zeros((2 * pairs, pitch), np.float32), np.empty(pitch, np.float32)
    for r in range(down):
        for n in range(pairs):
            source, first, second = responses[n, r], lines[2 * n], lines[2 * n + 1]
            for c in range(across):
                first[c], second[c] = source[2 * c], source[2 * c + 1]
        for c in range(0, pitch, WIDTH):
            top = filled(0)
            for i in range(0 if count else 2 * pairs):
                top = higher(load(lines, i * pitch + c), top)
            for k in range(0, count * rank, _AT_ONCE * max(rank, 1)):
                s0 = s1 = s2 = s3 = filled(0)
                for i in range(rank):
                    values = load(lines, i * pitch + c)
                    s0 += values * filled(mixing.flat[k + i])
                    s1 += values * filled(mixing.flat[k + rank + i])
                    s2 += values * filled(mixing.flat[k + 2 * rank + i])
                    s3 += values * filled(mixing.flat[k + 3 * rank + i])
                top = higher(higher(higher(s0, s1), higher(s2, s3)), top)
            store(best, c, top)
        target = scores[row + r, col:]
        for c in range(across):
            target[c] = best[c] if best[c] > target[c] else target[c]
