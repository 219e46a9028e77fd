"""Σ_l g_l(z_l), a sum of one smooth function per pixel, from a table of polynomial pieces."""

from collections.abc import Callable
from functools import partial

import numpy as np

from streamdet.kernels.jit import kernel

# On cells no wider than σ, this many follow a Gaussian to about the precision of float32.
_COEFFICIENTS = 8


class PixelTable:
    """Tabulates g_l(u) = `features`(u) · `weights`[:, l] from `low` to `high`, and 0 beyond."""

    def __init__(
        self,
        features: Callable[[np.ndarray], np.ndarray],
        weights: np.ndarray,
        low: float,
        high: float,
        cell_width: float,
    ) -> None:
        centres = np.arange(np.ceil((high - low) / cell_width)) + 0.5
        nodes = np.polynomial.chebyshev.chebpts1(_COEFFICIENTS) / 2
        samples = features(low + cell_width * (centres[:, None] + nodes))
        # An empty cell at each end takes every value beyond the range.
        self._low, self._scale = low - cell_width, 1 / cell_width
        self._table = np.zeros((len(centres) + 2, weights.shape[1], _COEFFICIENTS), np.float32)
        for cell, piece in enumerate(np.linalg.solve(np.vander(nodes), samples), 1):
            self._table[cell] = (piece @ weights).T

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, bool]:
        """One sum per row of C-ordered float64 (n, pixels), and whether every pixel is finite."""
        return _look_up(rows, self._table, self._low, self._scale)


@partial(kernel, fastmath={"contract"})
def _look_up(
    rows: np.ndarray, table: np.ndarray, low: float, scale: float
) -> tuple[np.ndarray, bool]:
    count, pixels = rows.shape
    flat, last = table.ravel(), len(table) - 1.0
    sums = np.empty(count)
    starts, offsets = np.empty(pixels, np.uint64), np.empty(pixels, np.float32)
    finite = 0
    for i in range(count):
        # Two loops, because the first vectorises and the second is quicker if it does not.
        for pixel in range(pixels):
            finite += abs(rows[i, pixel]) < np.inf
            position = (rows[i, pixel] - low) * scale
            position = position if position > 0 else 0.0  # NaN too
            position = position if position < last else last
            cell = np.int32(position)
            starts[pixel] = (cell * pixels + pixel) * _COEFFICIENTS
            offsets[pixel] = position - cell - 0.5
        total = 0.0
        for pixel in range(pixels):
            start, offset = starts[pixel], offsets[pixel]
            value = flat[start]
            for k in range(1, _COEFFICIENTS):
                value = value * offset + flat[start + np.uint64(k)]
            total += value
        sums[i] = total
    return sums, finite == rows.size
