"""Correlates many filters with feature planes by FFT, and keeps each position's best score.

The work goes in overlap-save tiles. The filters are real, so one complex transform carries two
tiles: one as its real part and one as its imaginary part.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyfftw

from streamdet.detection.plans import ROW_PADDING, TILE_SIZES, Transform, transform
from streamdet.kernels import tiles
from streamdet.kernels.products import as_weights

_CACHE_BYTES = 550_000  # what a batch of tiles may take and stay in a core's own cache
_SHARED_CACHE_BYTES = 16_000_000


class Correlator:
    """`filters` is (count, channels, rows, cols).

    With a `rank`, only that many basis filters are correlated, and each filter's score is mixed
    from theirs. Filters `bounds[q]` to `bounds[q + 1]` are scaled by plane q of `gains`.
    """

    def __init__(
        self, filters: np.ndarray, rank: int | None, bounds: np.ndarray, zero_sum: bool = True
    ) -> None:
        self._zero_sum = zero_sum
        self._bounds = bounds
        self._mixing = None
        self.least_held = 1.0  # the smallest part of any filter's energy that the basis holds
        flat = filters.reshape(len(filters), -1)
        if rank is not None and rank < min(flat.shape):
            basis = principal_axes(flat)[1][:rank]
            mixing = basis @ flat.T
            self._mixing = [as_weights(part) for part in np.split(mixing, bounds[1:-1], axis=1)]
            held = np.square(mixing).sum(axis=0)
            self.least_held = float((held / np.square(flat).sum(axis=1).clip(1e-12)).min())
            self._bound = _bounding_weights(mixing)
            filters = basis.reshape(rank, *filters.shape[1:])
        self._filters = filters
        self._spectra: dict[int, np.ndarray] = {}

    def warm_up(self) -> None:
        """Make every plan that a frame of any size could need, by searching empty tiles."""
        shape, mixed = self._filters.shape, self._mixing is not None
        planes, gains = (np.zeros((n, 1, 1), "f4") for n in (shape[1], len(self._bounds) - 1))
        for size in _tile_sizes(shape):
            for count in range(1, _pairs_together(shape, mixed, size) + 1):
                self._search(planes, np.ones((count, 2, 2), np.int64), size, gains, 0.0, gains[0])

    def tiling(self, rows: int, cols: int) -> tuple[float, int]:
        """The cheapest tile size for that many positions, after its cost in pixel transforms."""
        return _tiling(self._filters.shape, self._mixing is not None, rows, cols)

    def best_scores(self, planes: np.ndarray, gains: np.ndarray, floor: float) -> np.ndarray:
        """Return max over filters of gain × correlation, at every position where a filter fits.

        Position (r, c) has the filter's first cell on `planes[:, r, c]`. Scores below `floor` or
        below zero may come back as zero.
        """
        _, rows, cols = gains.shape
        size, batches = _schedule(self._filters.shape, self._mixing is not None, rows, cols)
        scores = np.zeros((rows, cols), np.float32)
        for pairs in batches:
            self._search(planes, pairs, size, gains, floor, scores)
        return scores

    def _search(
        self,
        planes: np.ndarray,
        pairs: np.ndarray,
        size: int,
        gains: np.ndarray,
        floor: float,
        scores: np.ndarray,
    ) -> None:
        spectra = self._spectra_for(size)
        down, across = size - self._filters.shape[2] + 1, size - self._filters.shape[3] + 1
        forward = transform(size, len(pairs) * len(planes), True)
        (plan,) = forward.plans()
        tiles.load_tiles(planes, pairs, forward.values, self._zero_sum)
        plan.execute()
        if self._mixing is not None:
            responses = _responses(forward, spectra, across)
            bound = self._bound, max(floor, 0.0)
            places = tiles.worth_mixing(responses, pairs, down, across, gains, *bound)
            starts = np.arange(0, responses.size, responses.size // len(spectra))
            for mixing, gain in zip(self._mixing, gains, strict=True):
                tiles.keep_best_mixed(responses, places, starts, mixing, gain, scores)
            return
        batch = max(1, _tiles_in_cache(size) // len(pairs))
        for gain, (first, stop) in zip(gains, pairwise(self._bounds.tolist()), strict=True):
            for k in range(first, stop, batch):
                responses = _responses(forward, spectra[k : min(k + batch, stop)], across)
                tiles.keep_best(responses, pairs, down, across, gain, scores)

    def _spectra_for(self, size: int) -> np.ndarray:
        if size not in self._spectra:
            count, channels, rows, cols = self._filters.shape
            forward = transform(size, channels, True)
            (plan,) = forward.plans()
            spectra = pyfftw.empty_aligned((count, *forward.values.shape), np.float32, n=64)
            for spectrum, h in zip(spectra, self._filters, strict=True):
                forward.values[:] = 0
                forward.values[:, :rows, : 2 * cols : 2] = h / size**2
                plan.execute()
                spectrum[:] = forward.values
            self._spectra[size] = spectra
        return self._spectra[size]


def _tile_sizes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in TILE_SIZES if size >= 1.3 * max(shape[2:])][:2]


def _tile_bytes(size: int) -> int:
    return 8 * size * (size + ROW_PADDING)


def _tiles_in_cache(size: int) -> int:
    return _CACHE_BYTES // _tile_bytes(size)


def _tiling(shape: tuple[int, ...], mixed: bool, rows: int, cols: int) -> tuple[float, int]:
    count, channels, height, width = shape
    costs = []
    for size in _tile_sizes(shape):
        needed = math.ceil(rows / (size - height + 1)) * math.ceil(cols / (size - width + 1))
        # Large tiles leave the cache; small ones cost more calls.
        pixels = size * size * (1 if size <= 64 else 1.25 if size == 128 else 1.8)
        work = pixels * (channels + count * (0.7 + 0.3 * channels))
        work += 5000 if mixed else 1000
        costs.append((math.ceil(needed / 2) * work, size))
    return min(costs)


def _pairs_together(shape: tuple[int, ...], mixed: bool, size: int) -> int:
    count, channels = shape[:2]
    # A batch reads each filter's spectrum once, and takes the GIL only a few times.
    fit = _tiles_in_cache(size) // (max(count, channels) if mixed else channels)
    if not mixed and count * channels * _tile_bytes(size) < _SHARED_CACHE_BYTES:
        fit //= 2  # leaves room for the responses
    return max(1, fit)


@lru_cache(256)
def _schedule(
    shape: tuple[int, ...], mixed: bool, rows: int, cols: int
) -> tuple[int, list[np.ndarray]]:
    """The tile size, and the batches of pairs of tiles, for filters of that `shape`."""
    height, width = shape[2:]
    size = _tiling(shape, mixed, rows, cols)[1]
    down, across = size - height + 1, size - width + 1
    corners = [(r, c) for r in range(0, rows, down) for c in range(0, cols, across)]
    corners += [(rows, cols)] * (len(corners) % 2)  # an empty tile completes the last pair
    pairs = np.array(corners).reshape(-1, 2, 2)
    together = _pairs_together(shape, mixed, size)
    return size, [pairs[i : i + together] for i in range(0, len(pairs), together)]


def _responses(forward: Transform, spectra: np.ndarray, cols: int) -> np.ndarray:
    """The first `cols` columns of each filter's correlation with each pair, in a shared buffer."""
    count, channels, size, _ = spectra.shape
    inverse = transform(size, count * len(forward.values) // channels, False)
    plans = inverse.plans(cols)
    tiles.multiply(forward.values, spectra, inverse.values)
    for plan in plans:
        plan.execute()
    return inverse.values


def principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values and right singular vectors of `rows`, the first 64 at most."""
    if min(rows.shape) > 96:  # first narrow to a subspace that holds the strong directions
        space = rows[np.linspace(0, len(rows) - 1, 96).astype(int)].T
        for _ in range(2):
            space = np.linalg.qr(rows.T @ (rows @ space))[0]
        _, strengths, axes = np.linalg.svd(rows @ space, full_matrices=False)
        return strengths[:64], axes[:64] @ space.T
    _, strengths, axes = np.linalg.svd(rows, full_matrices=False)
    return strengths[:64], axes[:64]


def _bounding_weights(mixing: np.ndarray) -> np.ndarray:
    """Weights w for which no column m of `mixing` gives a response r more than

        m · r  ≤  max(w[0] r[0], w[-1] r[0]) + ‖w[1:-1] r[1:]‖

    The first basis filter is what all the filters share, so its sign tells much. The rest is
    Cauchy–Schwarz, in an ellipsoid shaped to the columns.
    """
    rest = np.sqrt(np.linalg.norm(mixing[1:], axis=1)) + 1e-9
    rest *= np.linalg.norm(mixing[1:] / rest[:, None], axis=0).max()
    return np.r_[mixing[0].max(), rest, mixing[0].min()].astype(np.float32)
