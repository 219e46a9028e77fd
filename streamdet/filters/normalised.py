"""The amplitude-normalised filters of the MACH paper's section 6, which see phase alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from streamdet.errors import InputError
from streamdet.filters.mach import ClassStatistics, design
from streamdet.filters.planes import correlate

NORMALISED_NAMES = ("mach", "mace", "umace", "gmach")


def phase_only(images: ArrayLike) -> np.ndarray:
    """(37): `images`, shaped (..., rows, cols), with every Fourier amplitude set to 1.

    The transform is orthonormal, so the pixels' mean square is 1. A frequency that an image lacks
    has no phase, and stays at zero.
    """
    pixels = np.asarray(images, np.float64)
    if pixels.ndim < 2 or pixels.size == 0 or not np.isfinite(pixels).all():
        raise InputError("images must have rows and columns, and no NaN or infinite pixels")
    spectra = fft.rfft2(pixels)
    amplitude = np.abs(spectra)
    present = amplitude > 1e-13 * amplitude.max(axis=(-2, -1), keepdims=True)
    phases = np.divide(spectra, amplitude, out=np.zeros_like(spectra), where=present)
    return fft.irfft2(phases, pixels.shape[-2:], norm="ortho")


@dataclass(frozen=True, eq=False)
class AmplitudeNormalised:
    """A filter designed on phase-only chips, which gives its input the same treatment."""

    filter: np.ndarray

    @classmethod
    def fit(cls, chips: ArrayLike, name: str = "mach", delta: float = 1.0) -> Self:
        """Design "mach" (40), "mace" (41), "umace" (42) or "gmach" on (n, rows, cols) `chips`.

        Every false class now has D = I, so none is needed. `delta` is its weight δ in "mach" and
        "gmach". The filter is scaled as by `design`.
        """
        if name not in NORMALISED_NAMES:
            raise InputError(f"unknown filter {name!r}; choose from {', '.join(NORMALISED_NAMES)}")
        if np.ndim(chips) != 3:
            raise InputError(f"chips must be shaped (n, rows, cols), not {np.shape(chips)}")
        if not 0 <= delta < np.inf:
            raise InputError(f"delta must be finite and not negative, not {delta}")
        true = ClassStatistics(phase_only(chips))
        impulse = np.zeros_like(true.chips[:1])  # its power spectrum is δI
        impulse[0, 0, 0] = np.sqrt(delta * impulse.size)
        return cls(design(name, true, ClassStatistics(impulse)))

    def correlate(self, images: ArrayLike) -> np.ndarray:
        """Normalise each whole image, then return its plane as `correlate` does."""
        return correlate(self.filter, phase_only(images))
