"""The cheap first look: where in a frame a target may be, and which filters to try there."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.bank import Screening
from streamdet.detection.compiled import inner, kernel
from streamdet.detection.correlator import Correlator
from streamdet.detection.lanes import in_strips
from streamdet.detection.norms import mask_corners, reduce_planes, window_gains
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.shortlist import shortlist

# A target is searched for while its centre is this fraction of its size inside the frame.
_INSIDE = 0.15
_WIDEST = 5  # positions from a screen peak that the shortlist may look


class Candidates(NamedTuple):
    corners: np.ndarray  # (n, 2): the row and column of the window's first cell
    scores: np.ndarray  # (n, 2): at the screen, and the best at the shortlist
    # (n, length, 4): a filter, the step in cells to its coarse peak, and its score; then rows of -1
    shortlists: np.ndarray


def coarsen(filters: np.ndarray, reduce: int) -> np.ndarray:
    """Sum the last two axes in blocks, padding with zeros to whole blocks."""
    *leading, rows, cols = filters.shape
    padded = np.pad(filters, [(0, 0)] * len(leading) + [(0, -rows % reduce), (0, -cols % reduce)])
    blocks = padded.reshape(*leading, -1, reduce, padded.shape[-1] // reduce, reduce)
    return blocks.sum(axis=-3, dtype=np.float32).sum(axis=-1)


class Screen:
    """Coarse scores estimate the exact ones: a filter's own image scores 1 in both."""

    def __init__(self, turned: TurnedFilters, screening: Screening) -> None:
        self._screening, reduce = screening, screening.reduce
        coarse = coarsen(turned.filters, reduce)
        kept = np.square(coarse).sum(axis=(1, 2, 3), keepdims=True) / reduce**2
        coarse /= np.maximum(kept, 0.05)
        self._shape = coarse.shape[2], coarse.shape[3]
        self._bounds, self._corners = mask_corners(coarsen(turned.masks, reduce) / reduce**2)
        self._by_cell = in_strips(coarse.reshape(len(coarse), -1).T)
        self._spacing = max(1, round(min(turned.upright) / 10 / reduce))
        least = (min(turned.upright),) * 2 if turned.upright != turned.masks.shape[1:] else None
        self._pad = tuple(
            round((side / 2 - _INSIDE * own) / reduce)
            for side, own in zip(turned.masks.shape[1:], least or turned.upright, strict=True)
        )
        length = min(screening.shortlist or len(coarse), len(coarse))
        # At full rank the screen's peaks are already in the right places.
        mixed = screening.rank is not None and screening.rank < len(coarse)
        radius = min(_WIDEST, math.ceil(max(turned.upright) / 4 / reduce - 0.5)) if mixed else 0
        self._exact = not mixed
        self._sizes = (length, reduce, radius, self._pad[0], self._pad[1])
        self.correlator = Correlator(coarse, screening.rank, self._bounds)

    def positions(self, rows: int, cols: int) -> tuple[int, int]:
        """How many coarse positions a feature plane of that size has, down and across."""
        reduce = self._screening.reduce
        down, across = (
            side // reduce + 2 * pad - window + 2
            for side, pad, window in zip((rows, cols), self._pad, self._shape, strict=True)
        )
        return down, across

    def candidates(
        self, planes: np.ndarray, min_score: float, keep: int | None, allowed: np.ndarray
    ) -> Candidates | None:
        """Peaks that may reach `min_score`: all, or the `keep` best. `allowed` is per filter."""
        reduce = self._screening.reduce
        if min(*self.positions(*planes.shape[1:]), *(s // reduce for s in planes.shape[1:])) < 1:
            return None
        coarse, totals = reduce_planes(planes, reduce, *self._pad)
        gains = window_gains(totals, self._corners, *self._shape, reduce**2 * len(planes))
        floor = min_score * self._screening.screen_margin
        scores = self.correlator.best_scores(coarse, gains, floor)
        peaks = _local_maxima(scores, floor, self._spacing)
        if not len(peaks):
            return None
        peaks = peaks[(-scores.ravel()[peaks]).argsort(kind="stable")[:keep]]
        floor = min_score * self._screening.shortlist_margin
        lists = (self._by_cell, self._bounds, allowed, self._sizes, self._exact)
        found = shortlist(coarse, gains, scores, peaks, *lists, floor)
        return Candidates(*found) if len(found[0]) else None


@kernel
def _local_maxima(scores: np.ndarray, floor: float, radius: int) -> np.ndarray:
    """As indices into the flat map. Of equal scores, the first wins."""
    rows, cols = scores.shape
    found = np.empty((rows // (radius + 1) + 1) * (cols // (radius + 1) + 1), np.int64)
    count, least = 0, np.float32(max(floor, 0))
    likely = np.zeros(cols // 8 + 1, np.uint64)  # a byte for each column, to skip eight at once
    flags = likely.view(np.bool_)
    for r in range(rows):
        above, line, below = scores[max(r - 1, 0)], scores[r], scores[min(r + 1, rows - 1)]
        for c in range(cols):
            flags[c] = (line[c] > least) & (line[c] >= above[c]) & (line[c] >= below[c])
        for c in range(cols - 1):
            flags[c] &= line[c] >= line[c + 1]
        for c in range(cols - 1):
            flags[c + 1] &= line[c + 1] > line[c]
        for word in range(likely.size):
            for c in range(8 * word, 8 * word + 8 if likely[word] else 0):
                if flags[c] and _is_highest(scores, r, c, radius):
                    found[count] = r * cols + c
                    count += 1
    return found[:count]


@inner
def _is_highest(scores: np.ndarray, r: int, c: int, radius: int) -> bool:
    score, beaten = scores[r, c], False
    for y in range(max(r - radius, 0), min(r + radius + 1, len(scores))):
        for x in range(max(c - radius, 0), min(c + radius + 1, scores.shape[1])):
            earlier = (y < r) | ((y == r) & (x < c))
            beaten |= (scores[y, x] > score) | ((scores[y, x] == score) & earlier)
    return not beaten
