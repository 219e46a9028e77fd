"""The correntropy MACE in the form that a bank's verifiers take.

With the kernel expanded as κ(u − v) ≈ Σ_r φ_r(u) φ_r(v), the paper's output (11) for a window z is
Σ_r ⟨φ_r(z), h_r⟩. Here φ is a table over grey levels, with its mean removed. V is circulant in two
dimensions, pooled over all classes and loaded with white noise. The windows most like a partition's
own are constrained to give 0, and a little ridge softens all the constraints.

Windows are (n, channels, rows, cols), in standard deviations. `present` is (n, rows, cols).
"""

import math

import numpy as np
from scipy import fft, linalg

from streamdet.filters.expansions import EigenExpansion
from streamdet.filters.multichannel import loaded
from streamdet.kernels.jit import kernel_no_alloc

GREY_LEVELS = 64
LOWEST, HIGHEST = -4.0, 4.0  # what the grey levels span
RIDGE = 0.1  # of the mean diagonal of K_XX
_KERNEL_TOLERANCE = 0.1


@kernel_no_alloc
def quantise(window: np.ndarray, levels: int, out: np.ndarray) -> None:
    """The grey level of each value of a flat window."""
    gain, last = np.float32((levels - 1) / (HIGHEST - LOWEST)), np.float32(levels - 1)
    for i in range(window.size):
        level = (window[i] - np.float32(LOWEST)) * gain + np.float32(0.5)
        level = level if level > 0 else np.float32(0)
        out[i] = np.int32(level if level < last else last)


class KernelTable:
    """φ at each grey level, centred on a sample of windows."""

    def __init__(self, windows: np.ndarray, present: np.ndarray, sigma: float) -> None:
        expansion = EigenExpansion(sigma, LOWEST, HIGHEST, tolerance=_KERNEL_TOLERANCE)
        self.levels = expansion.phi(np.linspace(LOWEST, HIGHEST, GREY_LEVELS)).T.astype(np.float32)
        weight = present.sum() * windows.shape[1]
        self.levels -= self.features(windows, present).sum(axis=(1, 2, 3, 4))[:, None] / weight
        self.levels = np.ascontiguousarray(self.levels)

    def features(self, windows: np.ndarray, present: np.ndarray) -> np.ndarray:
        """φ of standardised windows: (terms, n, channels, rows, cols); zero where absent."""
        grey = np.empty(windows.size, np.uint32)
        quantise(windows.ravel(), GREY_LEVELS, grey)
        features = self.levels.take(grey, axis=1).reshape(-1, *windows.shape)
        return features if present.all() else features * present[:, None]

    def outputs(self, h: np.ndarray, windows: np.ndarray, present: np.ndarray) -> np.ndarray:
        found = np.zeros(len(windows), np.float32)
        for i in range(0, len(windows), 32):  # few enough to stay in the cache
            for term, plane in zip(
                self.features(windows[i : i + 32], present[i : i + 32]), h, strict=True
            ):
                found[i : i + 32] += term.reshape(len(term), -1) @ plane.ravel()
        return found


class ConstrainedDesign(KernelTable):
    """What a group's constrained filters share: the table and V."""

    def __init__(self, windows: np.ndarray, present: np.ndarray, sigma: float, loading: float):
        super().__init__(windows, present, sigma)
        spectra = fft.rfft2(self.features(windows, present))
        power = np.square(np.abs(spectra)).mean(axis=(0, 1, 2))
        self.spectrum = power / power.mean() + loading  # the eigenvalues of V

    def solve(self, windows: np.ndarray, present: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The planes h_r = V⁻¹ Σ_j a_j φ_r(x_j), with a = K_XX⁻¹ `wanted`."""
        cols = windows.shape[-1]
        spectra = fft.rfft2(self.features(windows, present), norm="ortho")
        # By Parseval's theorem; the half spectrum stands for both halves but at its two ends.
        halves = np.where(np.arange(cols // 2 + 1) * 2 % cols == 0, 1, 2)
        root = np.sqrt(halves / self.spectrum).astype(np.float32)
        spectra *= root
        rows = spectra.reshape(len(spectra), len(windows), -1).view(np.float32)
        gram = np.array([term @ term.T for term in rows], np.float64).sum(axis=0)
        gram += np.eye(len(gram)) * (RIDGE * gram.diagonal().mean() + 1e-9)
        weights = np.linalg.solve(gram, wanted).astype(np.float32)
        mixed = (weights @ rows).view(np.complex64).reshape(len(spectra), *spectra.shape[2:])
        h = fft.irfft2(mixed / (root * self.spectrum), s=windows.shape[-2:], norm="ortho")
        return h.astype(np.float32)


class UnconstrainedDesign(KernelTable):
    """MACH on the kernel features, for many unlike examples that no constraint could fit.

    V is the covariance of φ over the clutter `windows`, loaded with white noise. The table's last
    term is constant, and carries each filter's offset.
    """

    def __init__(self, windows: np.ndarray, present: np.ndarray, sigma: float, loading: float):
        super().__init__(windows[:2000], present[:2000], sigma)
        self.levels = np.vstack([self.levels, np.ones_like(self.levels[:1])])
        rows = self.rows(windows, present)
        rows -= rows.mean(axis=0)
        self._factor = linalg.cho_factor(loaded(rows.T @ rows / len(rows), loading))

    def rows(self, windows: np.ndarray, present: np.ndarray) -> np.ndarray:
        """φ of each window as one row, without the constant term."""
        return self.features(windows, present)[:-1].swapaxes(0, 1).reshape(len(windows), -1)

    def solve(self, target: np.ndarray, clutter: np.ndarray) -> tuple[np.ndarray, float]:
        """Flat planes h_r from two mean rows, and their output for `target`.

        On clutter, the output has zero mean and unit variance.
        """
        h = linalg.cho_solve(self._factor, target - clutter)
        height = math.sqrt(max(h @ (target - clutter), 1e-9))
        values = h.size // (len(self.levels) - 1)
        return np.append(h, np.full(values, -h @ clutter / values)) / height, height
