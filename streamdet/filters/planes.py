"""Correlation planes of a linear filter, and the MACH paper's measures of them."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from streamdet.errors import InputError
from streamdet.filters.mach import ClassStatistics


def correlate(h: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Circular correlation planes, (..., rows, cols), of images at least as large as the filter.

    Element [r, c] is the peak of the chip whose top left pixel is there. A filter with channels
    needs images shaped (..., channels, rows, cols), and sums over the channels.
    """
    shape = images.shape[-2:]
    if (
        images.ndim < h.ndim
        or images.shape[-h.ndim : -2] != h.shape[:-2]
        or np.less(shape, h.shape[-2:]).any()
    ):
        raise InputError(f"a filter shaped {h.shape} does not fit images shaped {images.shape}")
    spectra = fft.rfft2(images) * fft.rfft2(h, shape).conj()
    return fft.irfft2(spectra.sum(axis=-3) if h.ndim == 3 else spectra, shape)


@dataclass(frozen=True, slots=True)
class FilterMetrics:
    """A filter's response to one class. Energies are mean squares over the plane."""

    mean_peak: float  # (25)
    peak_variance: float  # (26)
    asm: float  # (6): how far the planes stray from their mean
    ace: float  # (10): the planes' energy


def measure(h: np.ndarray, chips: ClassStatistics) -> FilterMetrics:
    """Measure the filter `h` on a class: the one that it was designed for, or any other."""
    planes = correlate(h, chips.chips)
    peaks = planes[:, 0, 0]
    return FilterMetrics(
        mean_peak=float(peaks.mean()),
        peak_variance=float(peaks.var()),
        asm=float(planes.var(axis=0).mean()),
        ace=float(np.square(planes).mean()),
    )
