"""The cheap first look: where in a frame a target may be, and which filters to try there."""

from typing import NamedTuple

import numpy as np

from streamdet.bank import Screening
from streamdet.detection.compiled import combine, kernel, largest
from streamdet.detection.correlator import Correlator
from streamdet.detection.norms import mask_corners, reduce_planes, window_gains
from streamdet.detection.poses import TurnedFilters

# A target is searched for while its centre is this fraction of its size inside the frame.
_INSIDE = 0.15
_MOST_STEPS = 3
_HOPELESS = 0.5  # of the best coarse score: a filter this far behind never wins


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
    """Score every coarse filter, at full rank, on the 3×3 positions around each peak.

    The basis may put a peak a little off, so the 3×3 block follows the best score uphill.
    """
    _, down, across = gains.shape
    channels, rows, cols = coarse.shape[0], coarse.shape[1] - down + 1, coarse.shape[2] - across + 1
    corners = np.empty((len(peaks), 2), np.int64)
    heights = np.empty((len(peaks), 2), np.float32)
    lists = np.empty((len(peaks), length, 3), np.int64)
    window = np.empty((channels, rows, cols), np.float32)
    raw, best = np.empty(allowed.size, np.float32), np.empty(allowed.size, np.float32)
    where = np.empty(allowed.size, np.int32)
    visitor = np.full((down, across), -1, np.int32)  # the last peak to score each position
    centred = np.zeros((down, across), np.bool_)
    count = 0
    for n in range(len(peaks)):
        best[:] = -np.inf
        row, col = peaks[n]
        where[:] = row * across + col
        highest = -np.inf
        for _ in range(_MOST_STEPS):
            centre = row, col
            for y in range(max(centre[0] - 1, 0), min(centre[0] + 2, down)):
                for x in range(max(centre[1] - 1, 0), min(centre[1] + 2, across)):
                    if visitor[y, x] == n:
                        continue
                    visitor[y, x], level = n, coarse[0, y, x]
                    for k in range(channels):
                        for r in range(rows):
                            line, source = window[k, r], coarse[k, y + r, x:]
                            for c in range(cols):
                                line[c] = source[c] - level
                    combine(window.ravel(), by_cell, raw)
                    for sector in range(gains.shape[0]):
                        raw[bounds[sector] : bounds[sector + 1]] *= gains[sector, y, x]
                    here = np.int32(y * across + x)
                    for k in range(raw.size):
                        raw[k] = raw[k] if allowed[k] else -np.inf
                        where[k] = here if raw[k] > best[k] else where[k]
                        best[k] = raw[k] if raw[k] > best[k] else best[k]
                    if largest(raw) > highest:
                        highest, row, col = largest(raw), y, x
            if centre == (row, col):
                break
        if not highest > floor or centred[row, col]:
            continue
        centred[row, col] = True
        corners[count, 0], corners[count, 1] = (row - pad[0]) * reduce, (col - pad[1]) * reduce
        heights[count, 0], heights[count, 1] = scores[peaks[n, 0], peaks[n, 1]], highest
        chosen = lists[count]
        chosen[:] = -1
        for k in range(best.size):  # insertion into the list, best first
            i = length if best[k] > _HOPELESS * highest else -1
            while i > 0 and (chosen[i - 1, 0] < 0 or best[chosen[i - 1, 0]] < best[k]):
                if i < length:
                    chosen[i, 0] = chosen[i - 1, 0]
                i -= 1
            if 0 <= i < length:
                chosen[i, 0] = k
        for i in range(length):
            y, x = divmod(where[max(chosen[i, 0], 0)], across)
            chosen[i, 1] = min(max(y - row, -1), 1) * reduce
            chosen[i, 2] = min(max(x - col, -1), 1) * reduce
        count += 1
    return corners[:count], heights[:count], lists[:count]
