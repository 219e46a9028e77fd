"""Solving with a symmetric positive definite Toeplitz matrix that is never formed."""

import numpy as np
from scipy import fft


class ToeplitzInverse:
    """The inverse of the d × d matrix whose first column is `column`.

    One Levinson solve, in O(d²) time and O(d) memory, finds the inverse's first column x. By the
    Gohberg–Semencul formula the inverse is then (AAᵀ − BBᵀ) / x₀, where A and B are lower
    triangular Toeplitz with first columns x and (0, x_{d−1}, …, x₁): four convolutions.
    """

    def __init__(self, column: np.ndarray) -> None:
        from scipy.linalg import solve_toeplitz

        self._size = len(column)
        self._length = fft.next_fast_len(2 * self._size, real=True)
        x = solve_toeplitz(column, np.eye(1, self._size)[0])
        self._a, self._b = fft.rfft([x, np.r_[0, x[:0:-1]]], self._length) / np.sqrt(x[0])

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Apply the inverse along the last axis of (..., d) `vectors`, in O(d log d) each."""
        spectra = fft.rfft(vectors, self._length)
        a, b = (
            factor * fft.rfft(self._crop(spectra * factor.conj()), self._length)
            for factor in (self._a, self._b)
        )
        return self._crop(a - b)

    def _crop(self, spectra: np.ndarray) -> np.ndarray:
        return fft.irfft(spectra, self._length)[..., : self._size]
