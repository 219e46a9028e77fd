"""Separable expansions of the Gaussian kernel between two grey levels:

    exp(-(u - v)² / 2σ²)  ≈  Σ_r φ_r(u) ψ_r(v)

They turn a double sum over pairs of pixels into a linear filter on pointwise features.
"""

import math
from typing import Protocol

import numpy as np

from streamdet.errors import InputError

# Terms grow with the range over σ. This admits σ = 1 on 8-bit pixels, far narrower than is useful.
MAX_RANGE_IN_SIGMAS = 300
_ALL = slice(None)


class Expansion(Protocol):
    """`phi` and `psi` map values of any shape to float64 (..., terms), or to the terms `which`.

    `phi` takes the pixels being scored and is smooth; `psi` takes the training pixels.
    """

    sigma: float
    terms: int

    def phi(self, values: np.ndarray, which: slice = _ALL) -> np.ndarray: ...

    def psi(self, values: np.ndarray, which: slice = _ALL) -> np.ndarray: ...


def kernel(difference: np.ndarray, sigma: float) -> np.ndarray:
    """The Gaussian kernel with a peak of 1, as in the correntropy paper's (15)."""
    return np.exp(np.square(difference / sigma) * -0.5)


def check_range(sigma: float, low: float, high: float) -> None:
    """Refuse a kernel width that makes no sense for grey levels from `low` to `high`."""
    if not 0 < sigma < math.inf:
        raise InputError(f"sigma must be a positive number, not {sigma}")
    if not -math.inf < low <= high < math.inf:
        raise InputError(f"grey levels must be finite and run upwards, not from {low} to {high}")
    if high - low > MAX_RANGE_IN_SIGMAS * sigma:
        raise InputError(
            f"sigma = {sigma:g} is too narrow for grey levels from {low:g} to {high:g}. It is in "
            f"the pixels' own units: try a tenth of their range, {(high - low) / 10:.3g}"
        )


class EigenExpansion:
    """The kernel's leading eigenfunctions over the grey levels from `low` to `high`; φ = ψ.

    Keeps `terms` of them or, by default, the fewest whose `error` is within `tolerance`. `error`
    is the worst error of the kernel within the range; rounding stops it at about 1e-10. Outside
    the range the features fade to zero over a few σ.
    """

    def __init__(
        self,
        sigma: float,
        low: float = 0.0,
        high: float = 1.0,
        *,
        tolerance: float = 1e-6,
        terms: int | None = None,
    ) -> None:
        check_range(sigma, low, high)
        if not tolerance > 0 or (terms is not None and terms < 1):
            raise InputError(f"tolerance and terms must be positive, not {tolerance} and {terms}")
        self.sigma, self.low, self.high = float(sigma), float(low), float(high)
        count = max(64, math.ceil(4 * (high - low) / sigma), terms or 0)
        self._levels = np.linspace(low, high, count)
        strengths, vectors = np.linalg.eigh(kernel(self._levels[:, None] - self._levels, sigma))
        strengths, vectors = strengths[::-1], vectors[:, ::-1]
        real = strengths > 1e-14 * strengths[0]
        # Signs are fixed, so that every machine computes the same features. The terms past the
        # numerical rank are zero.
        signs = np.where(vectors[0] < 0, -1.0, 1.0)
        self._weights = vectors * signs * real / np.sqrt(np.where(real, strengths, 1))
        self.terms = count

        # What the expansion leaves out is a positive kernel, so it is largest where u = v.
        captured = np.square(self.phi(np.linspace(low, high, 4 * count))).cumsum(axis=1)
        errors = np.abs(1 - captured).max(axis=0)
        self.terms = terms or int(np.argmax(errors <= max(tolerance, errors.min()))) + 1
        self.error = float(errors[self.terms - 1])
        self._weights = self._weights[:, : self.terms]

    def phi(self, values: np.ndarray, which: slice = _ALL) -> np.ndarray:
        # Quantised pixels repeat, and each distinct value costs a row of exponentials.
        distinct, index = np.unique(np.asarray(values, np.float64), return_inverse=True)
        weights = self._weights[:, which]
        features = np.empty((len(distinct), weights.shape[1]))
        for start in range(0, len(distinct), 1024):
            part = distinct[start : start + 1024, None]
            features[start : start + 1024] = kernel(part - self._levels, self.sigma) @ weights
        return features[index.reshape(np.shape(values))]

    psi = phi


class FastGaussTransform:
    """The correntropy paper's (18)–(21): Hermite series of `order` p about `clusters` k centres.

    The centres come from farthest-point clustering of `sources`, the values that `psi` will be
    given. There are p·k terms, or fewer if `sources` has under k distinct values. The series
    converges quickly only while `radius`, a source's greatest distance from its centre, is below
    about σ√2.
    """

    def __init__(self, sigma: float, sources: np.ndarray, order: int = 4, clusters: int = 4):
        values = np.asarray(sources, np.float64).ravel()
        check_range(sigma, values.min(), values.max())
        if order < 1 or clusters < 1:
            raise InputError(f"order and clusters must be at least 1, not {order} and {clusters}")
        self.sigma, self.order = float(sigma), order

        seeds = [values[0]]
        distance = np.abs(values - seeds[0])
        while len(seeds) < clusters and distance.max() > 0:
            seeds.append(values[distance.argmax()])
            distance = np.minimum(distance, np.abs(values - seeds[-1]))
        seeds.sort()
        self._borders = (np.array(seeds[:-1]) + np.array(seeds[1:])) / 2
        # Seeds lie at the extremes of their clusters; the middle halves the radius.
        cluster = np.searchsorted(self._borders, values)
        members = [values[cluster == b] for b in range(len(seeds))]
        self.centres = np.array([(m.min() + m.max()) / 2 for m in members])
        self.radius = float(np.abs(values - self.centres[cluster]).max())
        self.terms = order * len(seeds)

    def _offsets(self, values: np.ndarray, which: slice) -> tuple[np.ndarray, ...]:
        """Each term's scaled offsets from its centre, its cluster and its degree n."""
        cluster, degree = np.divmod(np.arange(self.terms)[which], self.order)
        offsets = np.asarray(values, np.float64)[..., None] - self.centres[cluster]
        return offsets / (math.sqrt(2) * self.sigma), cluster, degree

    def phi(self, values: np.ndarray, which: slice = _ALL) -> np.ndarray:
        from scipy.special import eval_hermite, factorial

        t, _, degree = self._offsets(values, which)
        t = t.clip(-30, 30)  # where the Gaussian is zero, and before the polynomial overflows
        return eval_hermite(degree, t) * np.exp(-t * t) / factorial(degree)

    def psi(self, values: np.ndarray, which: slice = _ALL) -> np.ndarray:
        t, cluster, degree = self._offsets(values, which)
        inside = np.searchsorted(self._borders, values)[..., None] == cluster
        return np.power(t, degree, out=np.zeros_like(t), where=inside)
