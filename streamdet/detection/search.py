"""One group's search of one frame: features, screen, refine, verify, localise."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from streamdet.bank import Group
from streamdet.detection.directions import DirectionCorrelation
from streamdet.detection.effort import Budget, Effort, allowance
from streamdet.detection.linear import LinearCorrelation
from streamdet.detection.localise import localise
from streamdet.detection.normalised import NormalisedCorrelation
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.suppress import suppress
from streamdet.detection.verify import Verifiers
from streamdet.features.pyramid import Planes, Pyramid
from streamdet.peaks import PEAK, Wanted, join

# Given its peaks, once verified, this returns further ones at the close calls among them.
SecondLook = Callable[[np.ndarray], np.ndarray]


class Correlation(Protocol):
    """The screen and refine stages, for one way of scoring a filter."""

    reach: float  # cells from an object's centre that matter

    def warm_up(self) -> None: ...

    def screen(self, level: int, planes: Planes, wanted: Wanted) -> Any:
        """None, or a survey whose `peaks` are the places worth a closer look, best first."""

    def refine(
        self, level: int, planes: Planes, survey: Any, which: slice, wanted: Wanted
    ) -> tuple[np.ndarray, SecondLook | None]:
        """An array of PEAK, from some of the survey's peaks."""


_CORRELATIONS: dict[str, Callable[[Group, TurnedFilters | None], Correlation]] = {
    "normalised": NormalisedCorrelation,
    "linear": lambda group, _: LinearCorrelation(group),
    "directions": lambda group, _: DirectionCorrelation(group),
}


class GroupSearch:
    """Holds nothing about any frame, so threads may share it."""

    def __init__(self, group: Group, turned: TurnedFilters | None = None) -> None:
        self.group = group
        self.correlation: Correlation = _CORRELATIONS[group.correlation](group, turned)
        self._verify = Verifiers(group)
        fitted = any(verifier.localises for verifier in group.verifiers)
        self._localised = len(group.scales) < 3 or fitted
        # Clutter seldom reaches the floor of a normalised score, unless that is kept low for a
        # verifier that fits the box. Other screens have peaks to spare.
        self._every_peak_counts = group.correlation == "normalised" and not fitted
        # How far from an object's centre its pixels matter. Features blur for up to 8 cells.
        own = (self.correlation.reach + max(group.features.support, 8)) * group.features.cell
        self.reach = max([own, *(v.reach for v in group.verifiers)]) * max(group.scales)

    def compile_from_the_end(self) -> None:
        """Take a made-up peak through the later stages, the last one first."""
        side = 8 + math.ceil(3 * self.group.features.cell * self.group.scales[0])
        pyramid, peaks = Pyramid(np.zeros((side, side), np.float32)), np.zeros(1, PEAK)
        peaks["width"] = peaks["height"] = peaks["scale"] = 1
        suppress(peaks, pyramid.shape)
        for scorer in reversed(self._verify.scorers):
            scorer(pyramid, peaks, np.zeros(1, np.int64))
        self.correlation.warm_up()

    def find(self, pyramid: Pyramid, wanted: Wanted, effort: Effort | None = None) -> np.ndarray:
        """Return an array of PEAK, before overlap suppression."""
        group, search, effort = self.group, self.group.search, effort or Effort()
        levels = []
        for level, scale in enumerate(group.scales):
            planes = pyramid.planes(group.features, scale)
            effort.lap("features")
            if planes and (survey := self.correlation.screen(level, planes, wanted)):
                levels.append((level, planes, survey))
            effort.lap("screen")

        # The best screen peaks go first, and the work grows with what they yield.
        found, waiting = [], max((len(survey.peaks) for *_, survey in levels), default=0)
        most = allowance(search.most_peaks, pyramid.shape)
        first = wanted.keep or allowance(search.first_peaks, pyramid.shape)
        budget = Budget(first, 0 if wanted.keep else search.peaks_per_find, most, waiting)
        for which in budget:
            found.append(peaks := self._follow_up(pyramid, levels, which, wanted, effort))
            if which.stop < waiting:
                finds = (peaks["logit"] >= wanted.min_logit) & (peaks["logit"] > -np.inf)
                budget.finds += int(np.count_nonzero(finds))
        if budget.done == most or self._every_peak_counts:
            effort.truncated |= budget.done < min(waiting, wanted.keep or waiting)

        peaks = join(found)
        if len(peaks) and not self._localised:
            localise(peaks, pyramid.shape, wanted.min_logit, search.same_object)
        effort.lap("decide")
        return peaks

    def _follow_up(
        self,
        pyramid: Pyramid,
        levels: list[tuple[int, Planes, Any]],
        which: slice,
        wanted: Wanted,
        effort: Effort,
    ) -> np.ndarray:
        refined = [self.correlation.refine(*each, which, wanted) for each in levels]
        peaks = self._verified(pyramid, [own for own, _ in refined], wanted, effort)
        ends = accumulate(len(own) for own, _ in refined)
        again = [
            second_look(peaks[end - len(own) : end])
            for (own, second_look), end in zip(refined, ends, strict=True)
            if second_look and len(own)
        ]
        if not any(map(len, again)):
            return peaks
        return join([peaks, self._verified(pyramid, again, wanted, effort)])

    def _verified(
        self, pyramid: Pyramid, parts: list[np.ndarray], wanted: Wanted, effort: Effort
    ) -> np.ndarray:
        peaks = join(parts)
        peaks["overlap"] = self.group.decision.overlap
        effort.lap("refine")
        if len(peaks):
            self._verify(pyramid, peaks, wanted, effort)
        effort.lap("verify")
        return peaks
