"""Correlation without normalising, for varied objects: contrast counts, and no score is rough."""

from functools import cache
from typing import NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.detection.correlator import Correlator
from streamdet.features.pyramid import Planes
from streamdet.kernels.jit import kernel
from streamdet.kernels.loops import vertex
from streamdet.kernels.maxima import ranked_maxima
from streamdet.kernels.products import as_weights, window_scores
from streamdet.peaks import PEAK, Wanted

_BOX = np.dtype([("partition", "i8"), ("width", "f8"), ("height", "f8")])


class _Survey(NamedTuple):
    padded: np.ndarray  # the planes, with half a window more on each side
    scores: np.ndarray  # the best filter's, for a window centred on each cell
    peaks: np.ndarray  # best first, as indices into the flat `scores`


class _Filters(NamedTuple):
    """Those that one level searches."""

    correlator: Correlator
    weights: np.ndarray  # from `as_weights`
    boxes: np.ndarray  # (filters,) of _BOX


class LinearCorrelation:
    def __init__(self, group: Group) -> None:
        self._scales, self._window = group.scales, (group.masks.shape[1], group.masks.shape[2])
        self.reach = max(self._window) / 2 + 1

        @cache
        def filters(chosen: tuple[int, ...]) -> _Filters:
            parts = [group.partitions[p] for p in chosen]
            gains = np.array([part.gain for part in parts], np.float32)
            weights = group.filters[list(chosen)] * gains[:, None, None, None]
            boxes = [(p, part.width, part.height) for p, part in zip(chosen, parts, strict=True)]
            correlator = Correlator(weights, None, np.array([0, len(chosen)]), zero_sum=False)
            by_cell = as_weights(weights.reshape(len(chosen), -1).T)
            return _Filters(correlator, by_cell, np.array(boxes, _BOX))

        self._filters = {}
        for level in range(len(group.scales)):
            spans = enumerate(part.levels for part in group.partitions)
            if chosen := tuple(p for p, (first, last) in spans if first <= level <= last):
                self._filters[level] = filters(chosen)

    def warm_up(self) -> None:
        for filters in self._filters.values():
            filters.correlator.warm_up()

    def screen(self, level: int, planes: Planes, wanted: Wanted) -> _Survey | None:
        if level not in self._filters:
            return None
        padded = _pad(planes.values, self._window[0] // 2, self._window[1] // 2)
        shape = 1, *planes.values.shape[1:]
        gains = planes.valid[None].astype("f4") if planes.valid.size else np.ones(shape, "f4")
        scores = self._filters[level].correlator.best_scores(padded, gains, 0.0)
        return _Survey(padded, scores, ranked_maxima(scores, wanted.min_score, 1))

    def refine(
        self, level: int, planes: Planes, survey: _Survey, which: slice, wanted: Wanted
    ) -> tuple[np.ndarray, None]:
        _, weights, boxes = self._filters[level]
        padded, scores, peaks = survey
        pose = level, self._scales[level], planes.step
        each = window_scores(padded, scores.shape, peaks[which], weights)
        return _describe(scores, peaks[which], each, boxes, *pose), None


@kernel
def _pad(planes: np.ndarray, down: int, across: int) -> np.ndarray:
    """The edges are repeated."""
    channels, rows, cols = planes.shape
    out = np.empty((channels, rows + 2 * down, cols + 2 * across), np.float32)
    for k in range(channels):
        for r in range(rows + 2 * down):
            source, target = planes[k, min(max(r - down, 0), rows - 1)], out[k, r, across:]
            for c in range(cols):
                target[c] = source[c]
            for c in range(across):
                out[k, r, c], target[cols + c] = source[0], source[cols - 1]
    return out


@kernel
def _describe(
    scores: np.ndarray,
    places: np.ndarray,
    each: np.ndarray,
    boxes: np.ndarray,
    level: int,
    scale: float,
    step: float,
) -> np.ndarray:
    """A peak for each place: which filter gave it, by `each` one's score, and where it lies."""
    (down, across), peaks = scores.shape, np.zeros(len(places), PEAK)
    for n in range(len(places)):
        r, c, best = places[n] // across, places[n] % across, 0
        for f in range(len(boxes)):
            best = f if each[n, f] > each[n, best] else best
        peak, box, score = peaks[n], boxes[best], scores[r, c]
        row = r + (vertex(scores[r - 1, c], score, scores[r + 1, c]) if 0 < r < down - 1 else 0)
        col = c + (vertex(scores[r, c - 1], score, scores[r, c + 1]) if 0 < c < across - 1 else 0)
        peak.x, peak.y = (col + 0.5) * step - 0.5, (row + 0.5) * step - 0.5
        peak.width, peak.height = box.width * scale, box.height * scale
        peak.row, peak.col, peak.score, peak.aspect = r, c, score, np.nan
        peak.partition, peak.level, peak.scale = box.partition, level, scale
    return peaks
