"""The cheap first look: where in a frame a target may be, and which filters to try there."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.bank import Screening
from streamdet.detection.compiled import in_whole_lines, kernel
from streamdet.detection.correlator import Correlator
from streamdet.detection.norms import mask_corners, reduce_planes, window_gains
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.shortlist import shortlist

# A target is searched for while its centre is this fraction of its size inside the frame.
_INSIDE = 0.15
_WIDEST = 5  # positions from a screen peak that the shortlist may look


class Candidates(NamedTuple):
    corners: np.ndarray  # (n, 2): the row and column of the window's first cell
    scores: np.ndarray  # (n, 2): at the screen, and the best at the shortlist
    shortlists: np.ndarray  # (n, length, 3): a filter, and the step in cells to its coarse peak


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
        self._by_cell = in_whole_lines(coarse.reshape(len(coarse), -1).T)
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
        peaks = peaks[(-scores[peaks[:, 0], peaks[:, 1]]).argsort(kind="stable")[:keep]]
        floor = min_score * self._screening.shortlist_margin
        lists = (self._by_cell, self._bounds, allowed, self._sizes)
        found = shortlist(coarse, gains, scores, peaks, *lists, floor)
        return Candidates(*found) if len(found[0]) else None


@kernel
def _local_maxima(scores: np.ndarray, floor: float, radius: int) -> np.ndarray:
    rows, cols = scores.shape
    found = np.empty(((rows // (radius + 1) + 1) * (cols // (radius + 1) + 1), 2), np.int64)
    count = 0
    for r in range(rows):
        for c in range(cols):
            score = scores[r, c]
            if not (score > floor and score > 0):
                continue
            highest = True
            for y in range(max(r - radius, 0), min(r + radius + 1, rows)):
                for x in range(max(c - radius, 0), min(c + radius + 1, cols)):
                    # Of equal scores, the first wins.
                    if scores[y, x] > score or (scores[y, x] == score and (y, x) < (r, c)):
                        highest = False
                if not highest:
                    break
            if highest:
                found[count, 0], found[count, 1] = r, c
                count += 1
    return found[:count]
