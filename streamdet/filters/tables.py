"""Σ_l g_l(z_l), a sum of one smooth function per pixel, from a table of polynomial pieces."""

from collections.abc import Callable

import numba
import numpy as np

# Eight coefficients fill one cache line. On cells no wider than σ they follow a Gaussian to 1e-7.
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
        self._low, self._scale = low, 1 / cell_width
        centres = np.arange(np.ceil((high - low) / cell_width)) + 0.5
        nodes = np.polynomial.chebyshev.chebpts1(_COEFFICIENTS) / 2
        samples = features(low + cell_width * (centres[:, None] + nodes))
        pieces = np.linalg.solve(np.vander(nodes), samples)
        self._table = weights.T @ pieces.swapaxes(1, 2)  # (cells, pixels, coefficients)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """One sum per row of C-ordered float64 (n, pixels); NaN where a pixel is not finite."""
        return _look_up(rows, self._table, self._low, self._scale)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _look_up(rows: np.ndarray, table: np.ndarray, low: float, scale: float) -> np.ndarray:
    sums = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for pixel in range(rows.shape[1]):
            position = (rows[i, pixel] - low) * scale
            if 0 <= position < len(table):
                cell = int(position)
                offset = position - cell - 0.5
                value = table[cell, pixel, 0]
                for k in range(1, _COEFFICIENTS):
                    value = value * offset + table[cell, pixel, k]
                total += value
            elif not np.isfinite(rows[i, pixel]):
                total = np.nan
        sums[i] = total
    return sums
