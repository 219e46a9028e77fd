"""Correlation of edge directions, for templates: the top of the pyramid that their fit descends.

The features are already normalised, and the fit does the refining. So this only screens every
filter, and reads a rough pose from each peak.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from streamdet.bank import Group
from streamdet.detection.paired import PairedCorrelator
from streamdet.features.pyramid import Planes
from streamdet.kernels.jit import kernel
from streamdet.kernels.loops import vertex
from streamdet.kernels.maxima import ranked_maxima
from streamdet.kernels.products import as_weights, window_scores
from streamdet.peaks import PEAK, Wanted


class Survey(NamedTuple):
    padded: np.ndarray  # (channels, rows, cols), with the zeros that a window may hang over
    scores: np.ndarray  # (down, across)
    peaks: np.ndarray  # best first, as indices into the flat `scores`


def turned_filters(group: Group) -> np.ndarray:
    """Filter a · partitions + p is partition p at angle a. Its vectors' lengths sum to 1."""
    height, width = group.masks.shape[1:]
    turns = np.radians(group.angles)
    cos, sin = np.abs(np.cos(turns)), np.abs(np.sin(turns))
    # Growing by whole cells on both sides keeps the centre on the same grid. The corners' tips,
    # where a filter is faint, may be cut off.
    down = max(0, math.floor(((height * cos + width * sin).max() - height) / 2))
    across = max(0, math.floor(((width * cos + height * sin).max() - width) / 2))
    size, turned = (width + 2 * across, height + 2 * down), []
    mixings = group.features.turning(-np.array(group.angles))
    for a, angle in enumerate(group.angles):
        pose = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
        pose[:, 2] += across, down
        for h in group.filters:
            moved = [cv2.warpAffine(plane, pose, size) for plane in h]
            turned.append(moved if mixings is None else np.tensordot(mixings[a], moved, 1))
    filters = np.array(turned, np.float32)
    return filters / np.linalg.norm(filters, axis=1).sum(axis=(1, 2)).clip(1e-6).reshape(
        -1, 1, 1, 1
    )


class DirectionCorrelation:
    """A score is about the mean cosine between the filter's directions and the frame's."""

    def __init__(self, group: Group) -> None:
        self._group, self._filters = group, turned_filters(group)
        upright, window = group.masks.shape[1:], self._filters.shape[2:]
        own = (min(upright),) * 2 if group.turns else upright
        top, left = (
            max(0, min(round(side / 2 - group.search.inside * size), side // 2))
            for side, size in zip(window, own, strict=True)
        )
        self._pad = top, left
        self._correlator = PairedCorrelator(self._filters, group.screening.rank, self._pad)
        self._weights = as_weights(self._filters.reshape(len(self._filters), -1).T)
        self._first = (window[0] - 1) / 2 - top, (window[1] - 1) / 2 - left
        self._angles = np.array(group.angles)
        gap = 360 - np.ptp(self._angles)
        self._circle = bool(gap < 1.5 * np.diff(self._angles).max(initial=0))
        self._boxes = np.array(
            [(p.width, p.height, p.offset_x, p.offset_y, p.aspect) for p in group.partitions], float
        )
        self.reach = math.hypot(*window) / 2

    def warm_up(self) -> None:
        """Its plans and spectra are small, and quickly made when a frame needs them."""

    def screen(self, level: int, planes: Planes, wanted: Wanted) -> Survey | None:
        values = planes.values * planes.valid if planes.valid.size else planes.values
        if (scores := self._correlator.best_scores(values)) is None:
            return None
        peaks = ranked_maxima(scores, wanted.min_score * self._group.screening.screen_margin, 1)
        if not len(peaks):
            return None
        (top, left), (channels, rows, cols) = self._pad, values.shape
        padded = np.zeros((channels, rows + 2 * top, cols + 2 * left), np.float32)
        padded[:, top : top + rows, left : left + cols] = values
        return Survey(padded, scores, peaks)

    def refine(
        self, level: int, planes: Planes, survey: Survey, which: slice, wanted: Wanted
    ) -> tuple[np.ndarray, None]:
        group, places = self._group, survey.peaks[which]
        peaks = np.zeros(len(places) * group.search.rivals, PEAK)
        count = _poses(
            survey.scores,
            places,
            window_scores(survey.padded, survey.scores.shape, places, self._weights),
            self._angles,
            self._circle,
            self._boxes,
            self._first,
            planes.step,
            group.scales[level],
            level,
            group.search.rival_score,
            peaks,
        )
        return peaks[:count], None


@kernel
def _poses(
    scores: np.ndarray,
    places: np.ndarray,
    each: np.ndarray,
    angles: np.ndarray,
    circle: bool,
    boxes: np.ndarray,
    first: tuple[float, float],
    step: float,
    scale: float,
    level: int,
    rival_score: float,
    peaks: np.ndarray,
) -> int:
    """Give each place an equal share of `peaks`, for the filters that beat their next angles.

    It has a row of `each` filter's score. The `first` position's window is centred on that cell.
    """
    (down, across), turns, partitions, filled = scores.shape, len(angles), len(boxes), 0
    count = turns * partitions
    tops = np.empty(count, np.float32)
    for n in range(len(places)):
        r, c, own = places[n] // across, places[n] % across, each[n]
        for k in range(count):
            tops[k] = own[k]
        for k in range(count if circle else count - partitions):
            after = (k + partitions) % count
            tops[k if own[k] < own[after] else after] = 0
        row, col = r + first[0], c + first[1]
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
