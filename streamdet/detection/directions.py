"""Correlation of edge directions, for templates: the top of the pyramid that their fit descends.

The features are already normalised, and the fit does the refining. So this only screens every
filter, and reads a rough pose from each peak.
"""

import math
from typing import NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.detection.correlator import Correlator
from streamdet.detection.poses import TurnedFilters, turn_filters
from streamdet.features.pyramid import Planes
from streamdet.kernels.jit import kernel
from streamdet.kernels.loops import vertex
from streamdet.kernels.maxima import ranked_maxima
from streamdet.peaks import PEAK, Wanted


class Survey(NamedTuple):
    padded: np.ndarray  # (channels, rows, cols)
    scores: np.ndarray  # (down, across)
    peaks: np.ndarray  # best first, as indices into the flat `scores`


class DirectionCorrelation:
    """A score is about the mean cosine between the filter's directions and the frame's."""

    def __init__(self, group: Group, turned: TurnedFilters | None = None) -> None:
        self._group, turned = group, turned or turn_filters(group)
        lengths = np.linalg.norm(turned.filters, axis=1).sum(axis=(1, 2)).clip(1e-6)
        self._filters = turned.filters / lengths[:, None, None, None]
        bounds = np.array([0, len(lengths)])
        self.correlator = Correlator(self._filters, group.screening.rank, bounds)
        window = turned.masks.shape[1:]
        own = (min(turned.upright),) * 2 if group.turns else turned.upright
        self._pad = [
            max(1, round(side / 2 - group.search.inside * size))
            for side, size in zip(window, own, strict=True)
        ]
        self._angles = np.array(group.angles)
        gap = 360 - np.ptp(self._angles)
        self._circle = bool(gap < 1.5 * np.diff(self._angles).max(initial=0))
        self._boxes = np.array(
            [(p.width, p.height, p.offset_x, p.offset_y, p.aspect) for p in group.partitions], float
        )
        self.reach = math.hypot(*window) / 2

    def warm_up(self) -> None:
        self.correlator.warm_up()

    def screen(self, level: int, planes: Planes, wanted: Wanted) -> Survey | None:
        (channels, rows, cols), (top, left) = planes.values.shape, self._pad
        padded = np.zeros((channels, rows + 2 * top, cols + 2 * left), np.float32)
        inner = padded[:, top:-top, left:-left]
        inner[:] = planes.values * planes.valid if planes.valid.size else planes.values
        down, across = (padded.shape[i] - self._filters.shape[i + 1] + 1 for i in (1, 2))
        if min(down, across) < 1:
            return None
        floor = wanted.min_score * self._group.screening.screen_margin
        scores = self.correlator.best_scores(padded, np.ones((1, down, across), np.float32), floor)
        peaks = ranked_maxima(scores, floor, 1)
        return Survey(padded, scores, peaks) if len(peaks) else None

    def refine(
        self, level: int, planes: Planes, survey: Survey, which: slice, wanted: Wanted
    ) -> tuple[np.ndarray, None]:
        group, places = self._group, survey.peaks[which]
        peaks = np.zeros(len(places) * group.search.rivals, PEAK)
        count = _poses(
            survey.padded,
            survey.scores,
            places,
            self._filters,
            self._angles,
            self._circle,
            self._boxes,
            (self._pad[0], self._pad[1]),
            planes.step,
            group.scales[level],
            level,
            group.search.rival_score,
            peaks,
        )
        return peaks[:count], None


@kernel
def _poses(
    planes: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    filters: np.ndarray,
    angles: np.ndarray,
    circle: bool,
    boxes: np.ndarray,
    pad: tuple[int, int],
    step: float,
    scale: float,
    level: int,
    rival_score: float,
    peaks: np.ndarray,
) -> int:
    """Give each place an equal share of `peaks`, for the filters that beat their next angles."""
    (count, channels, rows, cols), (down, across) = filters.shape, scores.shape
    turns, partitions, filled = len(angles), len(boxes), 0
    window = np.empty(channels * rows * cols, np.float32)
    own, tops = np.empty(count, np.float32), np.empty(count, np.float32)
    flat = filters.reshape(count, window.size)
    for n in range(len(places)):
        r, c = places[n] // across, places[n] % across
        for k in range(channels):
            for y in range(rows):
                source, target = planes[k, r + y, c:], window[(k * rows + y) * cols :]
                for x in range(cols):
                    target[x] = source[x]
        for k in range(count):
            h, product = flat[k], np.float32(0)
            for i in range(window.size):
                product += h[i] * window[i]
            own[k] = tops[k] = product
        for k in range(count if circle else count - partitions):
            after = (k + partitions) % count
            tops[k if own[k] < own[after] else after] = 0
        row = r - pad[0] + (rows - 1) / 2
        col = c - pad[1] + (cols - 1) / 2
        if 0 < r < down - 1:
            row += vertex(scores[r - 1, c], scores[r, c], scores[r + 1, c])
        if 0 < c < across - 1:
            col += vertex(scores[r, c - 1], scores[r, c], scores[r, c + 1])
        least = 0.0
        for _ in range(len(peaks) // len(places)):
            best = 0
            for k in range(count):
                best = k if tops[k] > tops[best] else best
            if tops[best] <= least:
                break
            least, tops[best] = max(least, rival_score * own[best]), 0
            a, p = best // partitions, best % partitions
            angle = angles[a]
            if circle or 0 < a < turns - 1:
                part = vertex(own[best - partitions], own[best], own[(best + partitions) % count])
                gap = angles[(a + 1) % turns] - angle if part > 0 else angle - angles[a - 1]
                angle += part * (gap % 360)
            cos, sin = scale * np.cos(np.radians(angle)), scale * np.sin(np.radians(angle))
            peak = peaks[filled]
            peak.x = (col + 0.5) * step - 0.5 + boxes[p, 2] * cos + boxes[p, 3] * sin
            peak.y = (row + 0.5) * step - 0.5 - boxes[p, 2] * sin + boxes[p, 3] * cos
            peak.width, peak.height = boxes[p, 0] * scale, boxes[p, 1] * scale
            peak.angle, peak.aspect, peak.scale = angle % 360 % 360, boxes[p, 4], scale
            peak.row, peak.col, peak.level, peak.partition = row, col, level, p
            peak.score, peak.screen_score, peak.candidate = own[best], scores[r, c], n
            filled += 1
    return filled
