"""One group's search of one picture: features, screen, refine and verify, at each scale."""

import time

import numpy as np

from streamdet.bank import Group, Screening
from streamdet.detection.compiled import kernel
from streamdet.detection.features import Features, Picture
from streamdet.detection.peaks import join
from streamdet.detection.poses import TurnedFilters, turn_filters
from streamdet.detection.refine import lay_out, refine
from streamdet.detection.screen import Candidates, Screen
from streamdet.detection.verify import by_cell, fuse, verify

STAGES = ("features", "screen", "refine", "verify", "decide")
# The logits about the threshold that make a close call. Where a candidate's list holds under a
# quarter of the filters, the right one may be among the rest, and wrong ones score further below.
_BELOW, _FAR_BELOW, _ABOVE = 2.5, 4.0, 1.5
_LEAP = 3  # cells, for the first step of a second look
_NEIGHBOURS = 64  # earlier close calls that one is compared with
_MOST_RETRIED = 512  # filters; a larger group retries only its shortlist


class Stopwatch:
    """Adds the time since the previous lap to a stage's total."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        before, self._last = self._last, time.perf_counter()
        self.seconds[stage] += self._last - before


class GroupSearch:
    """Holds nothing about any picture, so threads may share it."""

    def __init__(
        self, group: Group, screening: Screening | None = None, turned: TurnedFilters | None = None
    ) -> None:
        screening, turned = screening or group.settings.screening, turned or turn_filters(group)
        self.group = group
        self.screen = Screen(turned, screening)
        self._layout = lay_out(group, turned, screening.reduce)
        self._everything = np.ones(len(turned.filters), np.bool_)
        decision, recipe = group.settings.decision, group.settings.recipe
        self._weights = (decision.score_weight, decision.correntropy_weight, decision.bias)
        self._verifier = None
        if group.levels is not None and group.verifiers is not None:
            self._verifier = (group.masks, *by_cell(group.levels, group.verifiers))
        # How far from a target's centre its pixels matter: the window, the climb, and the blurs.
        cells = max(turned.masks.shape[1:]) / 2 + self._layout.reach + 8
        self.reach = cells * recipe.cell * max(group.settings.scales)

    def find(
        self,
        picture: Picture,
        min_score: float = 0.0,
        keep: int | None = None,
        *,
        without: str | None = None,
        watch: Stopwatch | None = None,
    ) -> np.ndarray:
        """Return an array of PEAK, before overlap suppression.

        `keep` limits the candidates at each scale. `without` leaves one label's filters out.
        """
        settings, watch = self.group.settings, watch or Stopwatch()
        allowed = self._everything
        if without is not None:
            allowed = np.tile(
                [p.label != without for p in settings.partitions], len(settings.angles)
            )
        found = []
        for level, scale in enumerate(settings.scales):
            features = picture.features(settings.recipe, scale)
            watch.lap("features")
            candidates = features and self.screen.candidates(
                features.planes, min_score, keep, allowed
            )
            watch.lap("screen")
            if not features or not candidates:
                continue
            peaks = self._score(features, level, candidates, allowed, min_score, 1, watch)
            found.append(peaks)
            if close := self._close_calls(peaks, candidates):
                found.append(self._score(features, level, close, allowed, min_score, _LEAP, watch))
        return join(found)

    def _score(
        self,
        features: Features,
        level: int,
        candidates: Candidates,
        allowed: np.ndarray,
        min_score: float,
        stride: int,
        watch: Stopwatch,
    ) -> np.ndarray:
        settings = self.group.settings
        scale = settings.scales[level]
        peaks = refine(*features, scale, *candidates, self._layout, allowed, min_score, stride)
        peaks["level"], peaks["overlap"] = level, settings.decision.overlap
        watch.lap("refine")
        if self._verifier:
            verify(features.planes, features.valid, peaks, *self._verifier, min_score)
        fuse(peaks, self._weights, min_score)
        watch.lap("verify")
        return peaks

    def _close_calls(self, peaks: np.ndarray, candidates: Candidates) -> Candidates | None:
        """The candidates that end near the threshold, set up to try every filter, and further off.

        A shortlist or a climb that went slightly wrong matters only to these, and they are few.
        """
        borderline = self.group.settings.decision.borderline
        if borderline is None:
            return None
        found = _second_look(peaks, *candidates[1:], len(self._everything), borderline)
        return Candidates(*found) if len(found[0]) else None


@kernel
def _second_look(
    peaks: np.ndarray, scores: np.ndarray, shortlists: np.ndarray, filters: int, borderline: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    close, count, best = np.empty(len(peaks), np.int64), 0, 0
    for i in range(len(peaks)):
        if peaks[i].candidate != peaks[best].candidate or peaks[i].logit > peaks[best].logit:
            best = i
        if i + 1 < len(peaks) and peaks[i + 1].candidate == peaks[i].candidate:
            continue
        listed = min(filters // 4, shortlists.shape[1] - 1)
        narrow = listed < filters // 4 or shortlists[peaks[i].candidate, listed, 0] < 0
        if -(_FAR_BELOW if narrow else _BELOW) < peaks[best].logit - borderline < _ABOVE:
            new = True  # several candidates may have climbed to one place
            for j in close[max(count - _NEIGHBOURS, 0) : count]:
                new &= peaks[j].top != peaks[best].top or peaks[j].left != peaks[best].left
            close[count] = best
            count += new
    length = shortlists.shape[1]
    corners, heights = np.empty((count, 2), np.int64), np.empty((count, 2), np.float32)
    lists = np.zeros((count, length + (filters if filters <= _MOST_RETRIED else 0), 4), np.float32)
    for n in range(count):
        peak = peaks[close[n]]
        corners[n, 0], corners[n, 1] = peak.top, peak.left
        heights[n, 0], heights[n, 1] = scores[peak.candidate, 0], scores[peak.candidate, 1]
        for i in range(lists.shape[1]):  # the shortlist still goes first
            lists[n, i, 0] = shortlists[peak.candidate, i, 0] if i < length else i - length
    return corners, heights, lists
