"""Fits a family's group for given choices, and tries it on what was held out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from streamdet.bank import Decision, Group, Recipe
from streamdet.detection.peaks import join
from streamdet.detection.poses import turn_filters
from streamdet.detection.search import GroupSearch
from streamdet.training.calibration import Scored
from streamdet.training.choices import Choices
from streamdet.training.collect import DEFAULT_FRAME_SHAPE
from streamdet.training.cost import frame_cost_ns
from streamdet.training.evidence import (
    AS_SEEN,
    USUAL_DEPTH,
    Evidence,
    boxes_of,
    scan,
    sight,
    suspect_score,
)
from streamdet.training.families import Family, spread
from streamdet.training.mining import Windows, clutter_statistics, hard_negatives
from streamdet.training.parallel import each
from streamdet.training.partitions import Views, design_group, split
from streamdet.training.probes import Probe, make_probes
from streamdet.training.scenery import MADE_UP, Tile
from streamdet.training.screening import generous_screening
from streamdet.training.stack import Stack
from streamdet.training.verifier import with_verifiers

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


class Workshop:
    """Keeps the costly steps that one set of choices shares with the next.

    Unless `turned`, everything stays upright, which is all that comparing choices needs.
    """

    def __init__(self, family: Family, tiles: list[Tile], turned: bool) -> None:
        self.family, self.tiles, self._turned = family, tiles, turned
        self.probes: Callable[[int], list[Probe]] = lru_cache(None)(
            lambda fold: make_probes(family, tiles, fold, turned)
        )
        self._stack = lru_cache(2)(lambda recipe, window: Stack(family, recipe, window))
        self._clutter = lru_cache(2)(
            lambda recipe, window: clutter_statistics(tiles, self._stack(recipe, window))
        )
        self._split = lru_cache(8)(
            lambda recipe, window, count, fold: split(
                family, self._stack(recipe, window), self._usable(fold), count
            )
        )
        self._draft = lru_cache(4)(self._make_draft)

    def fit(self, choices: Choices, fold: int | None) -> Group:
        """Train on everything outside `fold`."""
        draft = self._draft(_before_verifier(choices), fold)
        group = draft.group
        if choices.verifier:
            stack = self._stack(group.settings.recipe, choices.window)
            shared = (self.family, stack, draft.views, self._usable(fold), draft.mined, choices)
            decision = group.settings.decision.model_copy(update={"correntropy_weight": 0.5})
            group = with_verifiers(group, *shared).with_settings(decision=decision)
        return self._posed(group)

    def examine(self, choices: Choices, fold: int) -> tuple[Group, Evidence]:
        group = self.fit(choices, fold)
        search, probes = _search(group), self.probes(fold)
        evidence = Evidence(
            each(lambda probe: sight(search, probe), (p for p in probes if p.is_target)),
            each(
                lambda p: search.find(p.picture(), keep=2), (p for p in probes if not p.is_target)
            ),
        )
        evidence.suspect_score = self._draft(_before_verifier(choices), fold).suspect_score
        return group, self.survey(group, fold, evidence)

    def survey(self, group: Group, fold: int, before: Evidence) -> Evidence:
        """`before`, with what `group` finds in the fold's scenery in place of any earlier finds.

        A calibrated group is searched as the finished detector will, to meet all its false alarms.
        """
        search, suspect = _search(group), before.suspect_score
        evidence = Evidence(before.sightings, before.confusers, suspect_score=suspect)
        decision, reach = group.settings.decision, (_FALSE_OVERLAP, USUAL_DEPTH)
        if decision.borderline is not None:
            reach = (min(decision.overlap, _MINED_OVERLAP), 100)

        def look(tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            peaks = scan(search, tile, *reach)
            doubtful = (peaks["score"] >= suspect) & (tile.source != MADE_UP)
            mirror = replace(tile, boxes=tile.boxes + boxes_of(peaks[doubtful])).flipped(1)
            return peaks[doubtful], peaks[~doubtful], scan(search, mirror, *reach)

        tiles = [tile for tile in self.tiles if tile.fold == fold and tile.free_area]
        for tile, (doubtful, *both) in zip(tiles, each(look, tiles), strict=True):
            evidence.suspects += [(tile, peak) for peak in doubtful]
            # Ground recurs between frames, and the verifier has met the other folds' ground. Its
            # mirror image is new, and is judged apart so that the rest cannot dilute it.
            for view, peaks in zip((AS_SEEN, "mirrored"), both, strict=True):
                source = tile.source, view
                evidence.clutter.setdefault(source, []).append(peaks)
                evidence.areas[source] = evidence.areas.get(source, 0) + tile.free_area
        return evidence

    def run_cost(self, group: Group, scored: Scored) -> float:
        """Roughly what a frame would cost with `group`, to compare it with others."""
        if len(scored.found):
            decision = scored.calibrate(1, math.prod(DEFAULT_FRAME_SHAPE)).decision
            group = group.with_settings(decision=decision)
        tiles = [tile for tile in self.tiles if tile.free_area]
        some = [tiles[i] for i in spread(np.arange(len(tiles)), 4)]
        screening = generous_screening(group)
        return frame_cost_ns(group, turn_filters(group), screening, some, DEFAULT_FRAME_SHAPE)

    def _usable(self, fold: int | None) -> np.ndarray:
        return self.family.folds != fold

    def _posed(self, group: Group) -> Group:
        if not self._turned:
            return group
        angles = self.family.poses(group.settings.recipe, max(group.masks.shape[1:]))[0]
        return group.with_settings(angles=angles)

    def _make_draft(self, choices: Choices, fold: int | None) -> _Draft:
        recipe = Recipe(kind=choices.features, cell=choices.cell)
        stack, clutter = self._stack(recipe, choices.window), self._clutter(recipe, choices.window)
        views = self._split(recipe, choices.window, choices.partitions, fold)
        group = design_group(self.family, stack, views, clutter, choices)
        if fold is None:  # no probe is new to this group, so a fold's group sets the levels
            scores = self._draft(choices, 0).target_scores
        else:
            probes = [probe for probe in self.probes(fold) if probe.is_target]
            posed = _search(self._posed(group))
            own = each(
                lambda i: sight(posed, probes[i], rivals=False).own["score"],
                spread(np.arange(len(probes)), 60 if self.family.can_hold_out else 15),
            )
            scores = np.array([found.max() for found in own if len(found)] or [1.0])
        # Until it is calibrated, a group verifies whatever comes near the weaker targets.
        min_score = 0.85 * float(np.percentile(scores, 5))
        group = group.with_settings(decision=Decision(min_score=min_score))

        search = _search(group)
        tiles = [tile for tile in self.tiles if tile.fold != fold]
        if choices.verifier:
            tiles += [tile.flipped(0) for tile in tiles]
        else:  # only suspects are looked for
            tiles = [tile for tile in tiles if tile.source != MADE_UP]
        scans = each(lambda tile: (tile, scan(search, tile, _MINED_OVERLAP)), tiles)
        level = suspect_score(
            scores, join([peaks for tile, peaks in scans if tile.pieces])["score"]
        )
        mined = hard_negatives(scans, stack, group.settings.scales, level)
        return _Draft(group, views, mined, scores, level)


def _before_verifier(choices: Choices) -> Choices:
    default = Choices()
    return choices.but(sigma=default.sigma, loading=default.loading)


def _search(group: Group) -> GroupSearch:
    return GroupSearch(group, generous_screening(group))
