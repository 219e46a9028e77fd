"""Normalised correlation, for rigid objects: a coarse screen, shortlists, then exact scores."""

from collections.abc import Callable

import numpy as np

from streamdet.bank import Group
from streamdet.detection.poses import TurnedFilters, turn_filters
from streamdet.detection.refine import close_calls, lay_out, with_filters
from streamdet.detection.screen import Screen, Survey
from streamdet.features.pyramid import ALL_VALID, Planes
from streamdet.kernels.refine import refine
from streamdet.kernels.shortlist import CANDIDATE, ENTRY
from streamdet.peaks import Wanted, join


class NormalisedCorrelation:
    def __init__(self, group: Group, turned: TurnedFilters | None = None) -> None:
        self._group, turned = group, turned or turn_filters(group)
        self._screen = Screen(turned, group.screening, group.search)
        self._layout = lay_out(group, turned, group.screening.reduce)
        self._labels = np.array(group.windows.labels * len(group.angles), object)
        self._everything = np.ones(len(turned.filters), np.bool_)
        self.reach = max(turned.masks.shape[1:]) / 2 + self._layout.reach

    def warm_up(self) -> None:
        none = np.empty(0, CANDIDATE), np.empty((0, 0), ENTRY)
        self._climb(0, Planes(np.empty((0, 0, 0), "f4"), ALL_VALID, 1.0), none, self._everything)
        self._screen.warm_up()

    def screen(self, level: int, planes: Planes, wanted: Wanted) -> Survey | None:
        survey = self._screen.survey(planes.values, wanted.min_score)
        return survey if survey and len(survey.peaks) else None

    def refine(
        self, level: int, planes: Planes, survey: Survey, which: slice, wanted: Wanted
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray] | None]:
        group, floor = self._group, wanted.min_score
        allowed = self._everything if wanted.without is None else self._labels != wanted.without
        if not (candidates := self._screen.candidates(survey, which, floor, allowed)):
            return join([]), None

        def second_look(peaks: np.ndarray) -> np.ndarray:
            if not len(close := close_calls(group, peaks, candidates)):
                return close
            filters = self._screen.likeliest(survey, close, group.search.most_retried)
            again = with_filters(close, candidates, filters)
            return self._climb(level, planes, again, allowed, floor, group.search.leap)

        return self._climb(level, planes, candidates, allowed, floor), second_look

    def _climb(
        self,
        level: int,
        planes: Planes,
        starts: tuple[np.ndarray, np.ndarray],
        allowed: np.ndarray,
        floor: float = 0.0,
        stride: int = 1,
    ) -> np.ndarray:
        scale = self._group.scales[level]
        peaks = refine(*planes, scale, *starts, self._layout, allowed, floor, stride)
        peaks["level"] = level
        return peaks
