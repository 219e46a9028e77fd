"""The filter of Jeong, Han and Principe, "The fast correntropy MACE filter".

Equation numbers are that paper's. Its output for a chip z is

    y(z) = Σ_j a_j Σ_l Σ_k w_lk κ(z_l − x^j_k),    a = K_XX⁻¹ c,    W = V⁻¹

With κ(u − v) ≈ Σ_r φ_r(u) ψ_r(v) this is Σ_r ⟨φ_r(z), h_r⟩, where h_r = V⁻¹ Σ_j a_j ψ_r(x^j) is
known after training: a linear filter on pointwise features, whatever the number of chips.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from streamdet.errors import InputError
from streamdet.filters.expansions import EigenExpansion, Expansion, check_range
from streamdet.filters.toeplitz import ToeplitzInverse

if TYPE_CHECKING:
    from streamdet.filters.tables import PixelTable

_TOLERANCE = 1e-8
_REACH = 6  # in σ: the kernel is within the tolerance of zero this far from a training pixel
_FEATURE_VALUES = 2**24  # features held at once, so that memory does not grow with the terms


class CorrentropyMace:
    """A trained correntropy MACE filter; make one with `fit`.

    `planes` holds the h_r, shaped (terms, rows, cols), for the features `expansion.phi`.
    """

    def __init__(self, expansion: Expansion, planes: np.ndarray, span: tuple[float, float]) -> None:
        self.expansion = expansion
        self.planes = planes
        self._span = span

    @classmethod
    def fit(
        cls,
        chips: ArrayLike,
        sigma: float,
        *,
        constraints: ArrayLike | None = None,
        expansion: Expansion | None = None,
    ) -> Self:
        """Train on (n, rows, cols) `chips` with a kernel of width `sigma`, in the chips' units.

        `constraints` is c, the output wanted for each chip: 1 by default, and 0 to reject one.
        `expansion` replaces the default eigen-expansion, whose kernel error is 1e-8, in (12) and
        (13). V is always computed with the default, as the paper approximates only those sums.

        Two misprints are corrected: the sum in (8) stops at d − l, and K_XX = FᵀV⁻¹F is inverted
        once in (11).
        """
        x = np.asarray(chips, np.float64)
        if x.ndim != 3 or x.size == 0:
            raise InputError(f"chips must be shaped (n, rows, cols), none empty, not {x.shape}")
        _require_finite(np.isfinite(x).all())
        c = np.ones(len(x)) if constraints is None else np.asarray(constraints, np.float64)
        if c.shape != (len(x),) or not np.isfinite(c).all():
            raise InputError(f"constraints must be {len(x)} finite numbers, one for each chip")
        check_range(sigma, x.min(), x.max())
        # Chips to be scored may be darker or brighter than any training pixel.
        span = (float(x.min() - _REACH * sigma), float(x.max() + _REACH * sigma))
        # Among the training pixels alone, half as many terms will do.
        among = expansion or EigenExpansion(sigma, x.min(), x.max(), tolerance=_TOLERANCE)
        expansion = expansion or EigenExpansion(sigma, *span, tolerance=_TOLERANCE)
        if expansion.sigma != sigma:
            raise InputError(f"the expansion's sigma is {expansion.sigma}, not {sigma}")

        rows = x.reshape(len(x), -1)
        inverse = ToeplitzInverse(correntropy_lags(rows, sigma))
        # Least squares, because duplicate chips make K_XX singular.
        a = np.linalg.lstsq(kernel_matrix(rows, rows, inverse, among), c, rcond=1e-13)[0]
        mixed = [np.tensordot(a, expansion.psi(rows, w), 1).T for w in _blocks(expansion, x.size)]
        return cls(expansion, inverse(np.concatenate(mixed)).reshape(-1, *x.shape[1:]), span)

    def score(self, chips: ArrayLike) -> np.ndarray:
        """The outputs (11) for (..., rows, cols) `chips`, shaped (...), at one look-up a pixel."""
        z = np.ascontiguousarray(chips, np.float64)
        if z.shape[-2:] != self.planes.shape[1:]:
            raise InputError(
                f"chips must be {self.planes.shape[1:]} like the training chips, not "
                f"{z.shape[-2:]}; `slide` scores every position of a larger frame"
            )
        outputs, finite = self._table(z.reshape(-1, z.shape[-2] * z.shape[-1]))
        _require_finite(finite)
        return outputs.reshape(z.shape[:-2])

    def slide(self, frame: ArrayLike) -> np.ndarray:
        """The output at every position where a whole chip fits in a 2-D `frame`, by FFT.

        Element [r, c] is `score(frame[r : r + rows, c : c + cols])`.
        """
        z = np.asarray(frame, np.float64)
        rows, cols = self.planes.shape[1:]
        if z.ndim != 2 or z.shape[0] < rows or z.shape[1] < cols:
            raise InputError(f"the frame must be 2-D and at least {(rows, cols)}, not {z.shape}")
        _require_finite(np.isfinite(z).all())
        shape = [fft.next_fast_len(n, real=True) for n in z.shape]
        total = sum(
            fft.rfft2(feature, shape) * fft.rfft2(plane, shape).conj()
            for which in _blocks(self.expansion, z.size)
            for feature, plane in zip(
                np.moveaxis(self.expansion.phi(z, which), -1, 0), self.planes[which], strict=True
            )
        )
        return fft.irfft2(total, shape)[: z.shape[0] - rows + 1, : z.shape[1] - cols + 1]

    @cached_property
    def _table(self) -> "PixelTable":
        from streamdet.filters.tables import PixelTable  # numba is slow to import

        weights = self.planes.reshape(len(self.planes), -1)
        return PixelTable(self.expansion.phi, weights, *self._span, self.expansion.sigma)


def correntropy_lags(rows: np.ndarray, sigma: float) -> np.ndarray:
    """The first column of V_X, (7) and (8), for chips flattened to (n, d).

    Each lag's sum of kernels is the autocorrelation of the features, summed over terms.
    """
    expansion = EigenExpansion(sigma, rows.min(), rows.max(), tolerance=_TOLERANCE / 100)
    length = fft.next_fast_len(2 * rows.shape[1], real=True)
    power = sum(
        np.square(np.abs(fft.rfft(feature, length))).mean(axis=0)
        for which in _blocks(expansion, rows.size)
        for feature in np.moveaxis(expansion.phi(rows, which), -1, 0)
    )
    return fft.irfft(power, length)[: rows.shape[1]]


def kernel_matrix(
    z: np.ndarray, x: np.ndarray, inverse: ToeplitzInverse, expansion: Expansion
) -> np.ndarray:
    """K_ZX of (13), or K_XX of (12) when `z` is `x`, for chips flattened to (L, d) and (n, d)."""
    matrix = np.zeros((len(z), len(x)))
    for which in _blocks(expansion, max(z.size, x.size)):
        phi = expansion.phi(z, which)
        psi = phi if z is x and expansion.psi == expansion.phi else expansion.psi(x, which)
        for term in range(phi.shape[-1]):
            matrix += np.ascontiguousarray(phi[..., term]) @ inverse(psi[..., term]).T
    return matrix


def _blocks(expansion: Expansion, pixels: int) -> Iterator[slice]:
    step = max(1, _FEATURE_VALUES // pixels)
    return (slice(start, start + step) for start in range(0, expansion.terms, step))


def _require_finite(finite: bool | np.bool) -> None:
    if not finite:
        raise InputError("some pixels are NaN or infinite; fill those in first")
