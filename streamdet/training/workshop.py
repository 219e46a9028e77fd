"""Fits a family's group for given choices, and tries it on what was held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from streamdet.bank import Decision, Group, Recipe
from streamdet.detection.features import Picture
from streamdet.detection.peaks import join
from streamdet.detection.search import GroupSearch
from streamdet.detection.windows import cut, standardise
from streamdet.filters import ClassStatistics
from streamdet.training.choices import Choices
from streamdet.training.evidence import Evidence, boxes_of, scan, sight, suspect_score
from streamdet.training.families import Family, spread
from streamdet.training.partitions import Views, design_group, split
from streamdet.training.probes import Probe, make_probes
from streamdet.training.scenery import MADE_UP, Tile
from streamdet.training.screening import generous_screening
from streamdet.training.stack import Stack
from streamdet.training.verifier import with_verifiers

_MOST_MINED = 4000
# A peak that overlaps a target this little is a false alarm; up to the second figure it is still
# a wrong answer, and so a lesson for the verifier.
_FALSE_OVERLAP, _MINED_OVERLAP = 0.1, 0.35


@dataclass(frozen=True, slots=True)
class _Draft:
    """A group before its verifiers, and the hard negatives for them."""

    group: Group
    views: list[Views]
    mined: tuple[np.ndarray, np.ndarray]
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
        self._clutter = lru_cache(2)(self._clutter_statistics)
        self._split = lru_cache(8)(
            lambda recipe, window, count, fold: split(
                family, self._stack(recipe, window), self._usable(fold), count
            )
        )
        self._draft = lru_cache(4)(self._make_draft)

    def fit(self, choices: Choices, fold: int | None) -> Group:
        """Train on everything outside `fold`."""
        draft = self._draft(_without_verifier(choices), fold)
        group = draft.group
        if choices.verifier:
            stack = self._stack(group.settings.recipe, choices.window)
            shared = (self.family, stack, draft.views, self._usable(fold), draft.mined, choices)
            group = with_verifiers(group, *shared)
        if self._turned:
            angles = self.family.poses(group.settings.recipe, max(group.masks.shape[1:]))[0]
            group = group.with_settings(angles=angles)
        return group.with_settings(decision=Decision(correntropy_weight=0.5))

    def examine(self, choices: Choices, fold: int) -> tuple[Group, Evidence]:
        group = self.fit(choices, fold)
        search, evidence = _search(group), Evidence()
        for probe in self.probes(fold):
            if probe.is_target:
                evidence.sightings.append(sight(search, probe))
            else:
                evidence.confusers.append(search.find(probe.picture(), keep=2))
        suspect = self._draft(_without_verifier(choices), fold).suspect_score
        for tile in self.tiles:
            if tile.fold != fold or not tile.free_area:
                continue
            peaks = scan(search, tile, tile.picture(), _FALSE_OVERLAP)
            doubtful = (peaks["score"] >= suspect) & (tile.source != MADE_UP)
            evidence.suspects += [(tile, peak) for peak in peaks[doubtful]]
            mirror = replace(tile, boxes=tile.boxes + boxes_of(peaks[doubtful])).flipped(1)
            mirrored = scan(search, mirror, mirror.picture(), _FALSE_OVERLAP)
            # Ground recurs between frames, and the verifier has met the other folds' ground. Its
            # mirror image is new, and is judged apart so that the rest cannot dilute it.
            for is_mirrored, found in ((False, peaks[~doubtful]), (True, mirrored)):
                source = tile.source, is_mirrored
                evidence.clutter.setdefault(source, []).append(found)
                evidence.areas[source] = evidence.areas.get(source, 0) + tile.free_area
        return group, evidence

    def _usable(self, fold: int | None) -> np.ndarray:
        return self.family.folds != fold

    def _clutter_statistics(self, recipe: Recipe, window: float) -> ClassStatistics:
        stack, rng = self._stack(recipe, window), np.random.default_rng(0)
        tiles = [tile for tile in self.tiles if tile.free_area]
        windows = []
        for i in spread(np.arange(len(tiles)), 16):
            picture = tiles[i].picture()
            if features := picture.features(recipe):
                room = np.maximum(
                    np.subtract(features.planes.shape[1:], (stack.rows, stack.cols)), 1
                )
                for top, left in rng.integers(room, size=(400 // min(len(tiles), 16), 2)).tolist():
                    centre = top + (stack.rows - 1) / 2, left + (stack.cols - 1) / 2
                    windows.append(_window(picture, stack, 1.0, *centre)[0])
        return ClassStatistics(np.array(windows))

    def _make_draft(self, choices: Choices, fold: int | None) -> _Draft:
        recipe = Recipe(kind=choices.features, cell=choices.cell)
        stack = self._stack(recipe, choices.window)
        views = self._split(recipe, choices.window, choices.partitions, fold)
        group = design_group(
            self.family, stack, views, self._clutter(recipe, choices.window), choices
        )
        search = _search(group)

        # In a group trained on every chip no probe is new, so a fold's group sets the level.
        level = None if fold is not None else self._draft(choices, 0).suspect_score
        scans = []
        for upright in self.tiles:
            if upright.fold != fold:
                for tile in (upright, upright.flipped(0)):
                    scans.append((tile, scan(search, tile, tile.picture(), _MINED_OVERLAP)))
        if level is None:
            probes = [probe for probe in self.probes(fold or 0) if probe.is_target]
            chosen = spread(np.arange(len(probes)), 60)
            angles = self.family.poses(recipe, max(stack.rows, stack.cols))[0]
            looker = (
                _search(group.with_settings(angles=angles))
                if self._turned and angles != (0.0,)
                else search
            )
            own = [sight(looker, probes[i], rivals=False).own["score"] for i in chosen]
            real = [peaks for tile, peaks in scans if tile.pieces]
            level = suspect_score(np.array([s.max() for s in own if len(s)]), join(real)["score"])

        scores = np.sort(join([peaks for _, peaks in scans])["score"])
        least = scores[-_MOST_MINED] if len(scores) > _MOST_MINED else 0
        windows, cells = [], []
        for tile, peaks in scans:
            picture = tile.picture()
            peaks = peaks[(peaks["score"] >= least) & (peaks["score"] < level)]
            for peak in peaks[np.argsort(peaks["level"], kind="stable")]:
                scale = group.settings.scales[peak["level"]]
                window, present = _window(picture, stack, scale, peak["row"], peak["col"])
                windows.append(window)
                cells.append(present)
        shape = (len(windows), recipe.channels, stack.rows, stack.cols)
        mined = (
            np.array(windows, np.float32).reshape(shape),
            np.array(cells, np.bool_).reshape(len(cells), *shape[2:]),
        )
        return _Draft(group, views, mined, level)


def _without_verifier(choices: Choices) -> Choices:
    default = Choices()
    return choices.but(verifier=False, sigma=default.sigma, loading=default.loading)


def _search(group: Group) -> GroupSearch:
    return GroupSearch(group, generous_screening(group))


def _window(
    picture: Picture, stack: Stack, scale: float, row: float, col: float
) -> tuple[np.ndarray, np.ndarray]:
    features = picture.features(stack.recipe, scale)
    assert features is not None
    window = np.empty((stack.recipe.channels, stack.rows, stack.cols), np.float32)
    present = np.empty(window.shape[1:], np.bool_)
    cut(features.planes, features.valid, float(row), float(col), 0.0, window, present)
    standardise(window, present)
    return window, present
