"""The cheap first look: where in a frame a target may be, and which filters to try there."""

from typing import NamedTuple

import numpy as np

from streamdet.bank import Screening
from streamdet.detection.compiled import combine, kernel
from streamdet.detection.correlator import Correlator
from streamdet.detection.norms import mask_corners, reduce_planes, window_gains
from streamdet.detection.poses import TurnedFilters

# A target is searched for while its centre is this fraction of its size inside the frame.
_INSIDE = 0.15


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
        self._shape = coarse.shape[2:]
        self._bounds, self._corners = mask_corners(coarsen(turned.masks, reduce) / reduce**2)
        self._by_cell = np.ascontiguousarray(coarse.reshape(len(coarse), -1).T)
        self._length = min(screening.shortlist or len(coarse), len(coarse))
        self._spacing = max(1, round(min(turned.upright) / 10 / reduce))
        least = (min(turned.upright),) * 2 if turned.upright != turned.masks.shape[1:] else None
        self._pad = tuple(
            round((side / 2 - _INSIDE * own) / reduce)
            for side, own in zip(turned.masks.shape[1:], least or turned.upright, strict=True)
        )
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
        if keep is not None and len(peaks) > keep:
            peaks = peaks[np.argsort(-scores[peaks[:, 0], peaks[:, 1]], kind="stable")[:keep]]
        floor = min_score * self._screening.shortlist_margin
        lists = (self._by_cell, self._bounds, allowed, self._length)
        found = _shortlist(coarse, gains, scores, peaks, *lists, floor, reduce, self._pad)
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


@kernel
def _shortlist(
    coarse: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
    peaks: np.ndarray,
    by_cell: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
    length: int,
    floor: float,
    reduce: int,
    pad: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score every coarse filter, at full rank, on the 3×3 positions around each peak."""
    _, down, across = gains.shape
    channels, rows, cols = coarse.shape[0], coarse.shape[1] - down + 1, coarse.shape[2] - across + 1
    corners = np.empty((len(peaks), 2), np.int64)
    heights = np.empty((len(peaks), 2), np.float32)
    lists = np.empty((len(peaks), length, 3), np.int64)
    window = np.empty((channels, rows, cols), np.float32)
    raw, best = np.empty(allowed.size, np.float32), np.empty(allowed.size, np.float32)
    where = np.empty(allowed.size, np.int32)
    count = 0
    for n in range(len(peaks)):
        best[:] = -np.inf
        where[:] = 4
        for i in range(9):
            y, x = peaks[n, 0] + i // 3 - 1, peaks[n, 1] + i % 3 - 1
            if not (0 <= y < down and 0 <= x < across):
                continue
            level = coarse[0, y, x]
            for k in range(channels):
                for r in range(rows):
                    for c in range(cols):
                        window[k, r, c] = coarse[k, y + r, x + c] - level
            combine(window.ravel(), by_cell, raw)
            for sector in range(gains.shape[0]):
                for k in range(bounds[sector], bounds[sector + 1]):
                    score = raw[k] * gains[sector, y, x]
                    if allowed[k] and score > best[k]:
                        best[k], where[k] = score, i
        highest = -np.inf
        for k in range(best.size):
            highest = max(highest, best[k])
        if not highest > floor:
            continue
        corners[count, 0] = (peaks[n, 0] - pad[0]) * reduce
        corners[count, 1] = (peaks[n, 1] - pad[1]) * reduce
        heights[count, 0], heights[count, 1] = scores[peaks[n, 0], peaks[n, 1]], highest
        chosen = lists[count, :, 0]
        chosen[:] = -1
        for k in range(best.size):  # insertion into the list, best first
            i = length
            while allowed[k] and i > 0 and (chosen[i - 1] < 0 or best[chosen[i - 1]] < best[k]):
                if i < length:
                    chosen[i] = chosen[i - 1]
                i -= 1
            if i < length:
                chosen[i] = k
        for i in range(length):
            step = where[max(chosen[i], 0)]
            lists[count, i, 1], lists[count, i, 2] = (
                (step // 3 - 1) * reduce,
                (step % 3 - 1) * reduce,
            )
        count += 1
    return corners[:count], heights[:count], lists[:count]
