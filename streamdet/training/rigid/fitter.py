"""Fits a family's group for given choices, and tries it on what was held out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from streamdet.bank import Decision, Group
from streamdet.detection.poses import turn_filters
from streamdet.detection.search import GroupSearch
from streamdet.features.protocol import Features
from streamdet.training.choices import Choices
from streamdet.training.collect import DEFAULT_FRAME_SHAPE
from streamdet.training.parallel import each
from streamdet.training.rigid.backgrounds import UNBOXED, Background
from streamdet.training.rigid.cost import frame_cost_ns
from streamdet.training.rigid.evidence import (
    AS_SEEN,
    USUAL_DEPTH,
    Evidence,
    boxes_of,
    confuser_peaks,
    scan,
    suspect_score,
    target_peaks,
)
from streamdet.training.rigid.families import Family
from streamdet.training.rigid.mining import Windows, clutter_statistics, hard_negatives
from streamdet.training.rigid.partitions import Views, design_group, split
from streamdet.training.rigid.samples import Sample, make_samples
from streamdet.training.rigid.scoring import Scored
from streamdet.training.rigid.screening import generous_screening
from streamdet.training.rigid.stack import Stack
from streamdet.training.rigid.verifier import with_verifiers
from streamdet.training.sampling import spread

# A peak that overlaps a target this little is a false alarm; up to the second figure it is still
# a wrong answer, and so a lesson for the verifier.
_FALSE_OVERLAP, _MINED_OVERLAP = 0.1, 0.35


@dataclass(frozen=True, slots=True)
class _Draft:
    """A group before its verifiers, and the hard negatives for them."""

    group: Group
    views: list[Views]
    mined: Windows
    target_scores: np.ndarray  # of held-out targets
    suspect_score: float


class Fitter:
    """Keeps the costly steps that one set of choices shares with the next.

    Unless `turned`, everything stays upright, which is all that comparing choices needs.
    """

    def __init__(self, family: Family, backgrounds: list[Background], turned: bool) -> None:
        self.family, self.backgrounds, self._turned = family, backgrounds, turned
        self.samples: Callable[[int], list[Sample]] = lru_cache(None)(
            lambda fold: make_samples(family, backgrounds, fold, turned)
        )
        self._stack = lru_cache(2)(
            lambda kind, cell, window: Stack(family, Features.kinds()[kind](cell=cell), window)
        )
        self._clutter = lru_cache(2)(
            lambda *key: clutter_statistics(backgrounds, self._stack(*key))
        )
        self._split = lru_cache(8)(
            lambda kind, cell, window, count, fold: split(
                family, self._stack(kind, cell, window), self._usable(fold), count
            )
        )
        self._draft = lru_cache(4)(self._make_draft)

    def filters(self, choices: Choices, fold: int) -> Group:
        """The MACH filters alone, from everything outside `fold`."""
        return self._posed(self._design(choices, fold)[0])

    def fit(self, choices: Choices, fold: int | None) -> Group:
        """Train on everything outside `fold`."""
        draft = self._draft(_before_verifier(choices), fold)
        group = draft.group
        if choices.verifier:
            stack = self._stack(choices.features, choices.cell, choices.window)
            shared = (self.family, stack, draft.views, self._usable(fold), draft.mined, choices)
            group = with_verifiers(group, *shared)
        return self._posed(group)

    def examine(self, choices: Choices, fold: int) -> tuple[Group, Evidence]:
        group = self.fit(choices, fold)
        search, samples = _search(group), self.samples(fold)
        evidence = Evidence(
            each(lambda sample: target_peaks(search, sample), (p for p in samples if p.is_target)),
            each(lambda p: confuser_peaks(search, p), (p for p in samples if not p.is_target)),
        )
        evidence.suspect_score = self._draft(_before_verifier(choices), fold).suspect_score
        return group, self.survey(group, fold, evidence)

    def survey(self, group: Group, fold: int, before: Evidence) -> Evidence:
        """`before`, with what `group` finds in the fold's backgrounds in place of earlier finds.

        A calibrated group is searched as the finished detector will, to meet all its false alarms.
        """
        search, suspect = _search(group), before.suspect_score
        evidence = Evidence(before.targets, before.confusers, suspect_score=suspect)
        decision, reach = group.decision, (_FALSE_OVERLAP, USUAL_DEPTH)
        if decision.borderline is not None:
            reach = (min(decision.overlap, _MINED_OVERLAP), 100)

        def look(background: Background) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            peaks = scan(search, background, *reach)
            doubtful = (peaks["score"] >= suspect) & (background.source == UNBOXED)
            mirror = replace(
                background, boxes=background.boxes + boxes_of(peaks[doubtful])
            ).flipped(1)
            return peaks[doubtful], peaks[~doubtful], scan(search, mirror, *reach)

        backgrounds = [
            background
            for background in self.backgrounds
            if background.fold == fold and background.free_area
        ]
        for background, (doubtful, *both) in zip(backgrounds, each(look, backgrounds), strict=True):
            evidence.suspects += [(background, peak) for peak in doubtful]
            # Clutter recurs between frames, and the verifier has met the other folds' clutter. Its
            # mirror image is new, and is judged apart so that the rest cannot dilute it.
            for view, peaks in zip((AS_SEEN, "mirrored"), both, strict=True):
                source = background.source, view
                evidence.clutter.setdefault(source, []).append(peaks)
                evidence.areas[source] = evidence.areas.get(source, 0) + background.free_area
        return evidence

    def run_cost(self, group: Group, scored: Scored) -> float:
        """Roughly what a frame would cost with `group`, to compare it with others."""
        if len(scored.found):
            decision = scored.calibrate(1, math.prod(DEFAULT_FRAME_SHAPE)).decision
            group = group.but(decision=decision)
        backgrounds = [background for background in self.backgrounds if background.free_area]
        some = [backgrounds[i] for i in spread(np.arange(len(backgrounds)), 4)]
        screening = generous_screening(group)
        return frame_cost_ns(group, turn_filters(group), screening, some, DEFAULT_FRAME_SHAPE)

    def _usable(self, fold: int | None) -> np.ndarray:
        return self.family.folds != fold

    def _posed(self, group: Group) -> Group:
        if not self._turned:
            return group
        angles = self.family.poses(group.features, max(group.masks.shape[1:]))[0]
        return group.but(angles=angles)

    def _design(self, choices: Choices, fold: int | None) -> tuple[Group, Stack, list[Views]]:
        key = choices.features, choices.cell, choices.window
        stack, views = self._stack(*key), self._split(*key, choices.partitions, fold)
        return design_group(self.family, stack, views, self._clutter(*key), choices), stack, views

    def _make_draft(self, choices: Choices, fold: int | None) -> _Draft:
        group, stack, views = self._design(choices, fold)
        if fold is None:  # no sample is new to this group, so a fold's group sets the levels
            scores = self._draft(choices, 0).target_scores
        else:
            samples = [sample for sample in self.samples(fold) if sample.is_target]
            posed = _search(self._posed(group))
            own = each(
                lambda i: target_peaks(posed, samples[i], rivals=False).own["score"],
                spread(np.arange(len(samples)), 60),
            )
            scores = np.array([found.max() for found in own if len(found)] or [1.0])
        # Until it is calibrated, a group verifies whatever comes near the weaker targets.
        min_score = 0.85 * float(np.percentile(scores, 5))
        group = group.but(decision=Decision(min_score=min_score))

        search, level = _search(group), suspect_score(scores)
        backgrounds = [b for b in self.backgrounds if b.fold != fold and choices.verifier]
        backgrounds += [background.flipped(0) for background in backgrounds]

        def mine(background: Background) -> tuple[Background, np.ndarray]:
            peaks = scan(search, background, _MINED_OVERLAP)
            return background, peaks[(peaks["score"] < level) | (background.source != UNBOXED)]

        mined = hard_negatives(each(mine, backgrounds), stack, group.scales)
        return _Draft(group, views, mined, scores, level)


def _before_verifier(choices: Choices) -> Choices:
    default = Choices()
    return choices.but(sigma=default.sigma, loading=default.loading)


def _search(group: Group) -> GroupSearch:
    return GroupSearch(group.but(screening=generous_screening(group)))
