"""The linear filters of Mahalanobis et al., "Unconstrained correlation filters" (1994).

Equation numbers are that paper's. It treats one channel, for which S and D are diagonal in the
frequency domain. With several channels they hold one channels × channels matrix per frequency.
"""

from functools import cached_property

import numpy as np
from scipy import fft

from streamdet.errors import InputError

EQUATIONS = {
    "mach": 18,
    "mach-tradeoff": 35,
    "umse-sdf": 20,
    "mse-sdf": 21,
    "umace": 22,
    "mace": 23,
    "gmach": 30,
}
FILTER_NAMES = tuple(EQUATIONS)


class ClassStatistics:
    """What the filters need to know of one class. Each statistic is computed on first use.

    `chips` is (n, rows, cols) or (n, channels, rows, cols), and must not change afterwards.
    float32 stays float32; anything else becomes float64.

    Spectra are orthonormal `rfft2` transforms. `S` and `D` are real and (rows, cols // 2 + 1) for
    one channel; for more they are Hermitian and (rows, cols // 2 + 1, channels, channels).
    """

    def __init__(self, chips: np.ndarray) -> None:
        chips = np.asarray(chips)
        if chips.ndim not in (3, 4) or chips.size == 0:
            raise InputError(
                "chips must be shaped (n, rows, cols) or (n, channels, rows, cols) with no empty "
                f"axis, not {chips.shape}"
            )
        self.chips = chips if chips.dtype == np.float32 else chips.astype(np.float64, copy=False)
        self.channels = chips.shape[1] if chips.ndim == 4 else 1
        # The mean of D's diagonal, by Parseval's theorem.
        self.power = _mean_square(self.chips)
        if not np.isfinite(self.power):
            raise InputError("chips hold NaN or infinite pixels; fill those in first")

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean chip."""
        return self.chips.mean(axis=0)

    @cached_property
    def variance(self) -> float:
        """The mean of S's diagonal: a pixel's variance within the class."""
        return _mean_square(self.chips - self.mean)

    @cached_property
    def spectra(self) -> np.ndarray:
        """(n, channels, rows, cols // 2 + 1)"""
        shape = (len(self.chips), self.channels, *self.chips.shape[-2:])
        return fft.rfft2(self.chips.reshape(shape), norm="ortho")

    @cached_property
    def mean_spectrum(self) -> np.ndarray:
        return self.spectra.mean(axis=0)

    @cached_property
    def S(self) -> np.ndarray:
        """The similarity matrix (7): the power spectrum of the chips' departures from the mean."""
        return _cross_power(self.spectra - self.mean_spectrum)

    @cached_property
    def D(self) -> np.ndarray:
        """The average power spectrum (10)."""
        return _cross_power(self.spectra)


def design(
    name: str,
    true: ClassStatistics,
    false: ClassStatistics | None = None,
    gamma: float = 1.0,
    delta: float = 0.0,
) -> np.ndarray:
    """Return the filter `name`, shaped like one chip. A chip's peak is `(filter * chip).sum()`.

    The constrained forms ("mace", "mse-sdf") give every training chip a peak of 1. The paper
    leaves the scale of the others free; here their mean peak is 1.

    `false` supplies D_y to "mach", "mach-tradeoff" and "gmach". Without it they use the true
    class's own D, as section 2 allows. `gamma` weighs D_y in "mach-tradeoff" alone.

    `delta` adds white noise, which the paper has only in (40), as a multiple of the mean diagonal
    of the matrix that is inverted. If that matrix is zero, as S is for a single chip, the noise is
    all there is and the result is the matched filter.
    """
    if name not in EQUATIONS:
        raise InputError(f"unknown filter {name!r}; choose from {', '.join(FILTER_NAMES)}")
    if not (0 <= gamma < np.inf and 0 <= delta < np.inf):
        raise InputError(f"gamma and delta must be finite and not negative: {gamma}, {delta}")
    if false is None or name in ("umace", "mace"):
        false = true
    if false.chips.shape[1:] != true.chips.shape[1:]:
        raise InputError(
            f"true chips are {true.chips.shape[1:]} and false chips {false.chips.shape[1:]}; "
            "cut both to one shape"
        )

    if name in ("umace", "mace"):
        matrix, level = true.D, true.power
    elif name in ("umse-sdf", "mse-sdf"):
        matrix, level = true.S, true.variance
    elif name == "gmach":  # the covariance, whose diagonal is S's, is added below
        matrix, level = false.D, true.variance + false.power
    else:
        weight = float(gamma) if name == "mach-tradeoff" else 1.0
        matrix, level = true.S + weight * false.D, true.variance + weight * false.power

    eps = float(np.finfo(true.chips.dtype).eps)
    if level <= (16 * eps) ** 2 * true.power:  # nothing but the rounding of identical chips
        matrix, noise = np.zeros_like(matrix), 1.0
    else:  # the floor keeps frequencies that no chip has from dividing by zero
        noise = max(float(delta), eps) * level

    if name in ("mace", "mse-sdf"):
        return _constrained(true, _divide(true, true.spectra, matrix, noise))
    if name == "gmach":
        h = _with_covariance(true, _divide(true, true.spectra, matrix, noise))
    else:
        h = _divide(true, true.mean_spectrum[None], matrix, noise)[0]
    peak = np.vdot(h, true.mean)
    return h / peak if peak > 0 else h


def _mean_square(values: np.ndarray) -> float:
    return float(np.square(values).mean())


def _cross_power(spectra: np.ndarray) -> np.ndarray:
    if spectra.shape[1] == 1:
        return (np.square(spectra.real) + np.square(spectra.imag)).mean(axis=0)[0]
    columns = np.ascontiguousarray(spectra.transpose(2, 3, 1, 0))
    return columns @ columns.conj().swapaxes(-1, -2) / len(spectra)


def _divide(
    true: ClassStatistics, spectra: np.ndarray, matrix: np.ndarray, noise: float
) -> np.ndarray:
    """Apply (matrix + noise·I)⁻¹ to each of `spectra`, and return them as chips."""
    if true.channels == 1:
        solved = spectra * (1 / (matrix + noise))
    else:
        # With fewer chips than channels a block is singular, and rounding can swamp the noise.
        load = noise + 4 * np.finfo(matrix.dtype).eps * np.einsum("...ii", matrix).real
        loaded = matrix + load[..., None, None] * np.eye(true.channels, dtype=load.dtype)
        solved = np.linalg.solve(loaded, spectra.transpose(2, 3, 1, 0)).transpose(3, 2, 0, 1)
    chips = fft.irfft2(solved, s=true.chips.shape[-2:], norm="ortho")
    return chips.astype(true.chips.dtype, copy=False).reshape(-1, *true.chips.shape[1:])


def _rows(chips: np.ndarray) -> np.ndarray:
    return chips.reshape(len(chips), -1).astype(np.float64, copy=False)


def _constrained(true: ClassStatistics, whitened: np.ndarray) -> np.ndarray:
    """A⁻¹X (XᵀA⁻¹X)⁻¹ 1, from `whitened` = A⁻¹X. Least squares copes with duplicate chips."""
    z = _rows(whitened)
    gram = _rows(true.chips) @ z.T
    weights = np.linalg.lstsq(gram, np.ones(len(z)), rcond=np.finfo(whitened.dtype).eps * 8)[0]
    return (weights @ z).reshape(whitened.shape[1:]).astype(whitened.dtype)


def _with_covariance(true: ClassStatistics, whitened: np.ndarray) -> np.ndarray:
    """(Σ + A)⁻¹ x̄, from `whitened` = A⁻¹X. Σ has rank below n, so Woodbury needs only n × n."""
    x, z = _rows(true.chips), _rows(whitened)
    base = z.mean(axis=0)
    x, z = x - x.mean(axis=0), z - base
    weights = np.linalg.solve(len(x) * np.eye(len(x)) + x @ z.T, x @ base)
    return (base - weights @ z).reshape(whitened.shape[1:]).astype(whitened.dtype)
