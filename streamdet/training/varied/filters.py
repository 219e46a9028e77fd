"""Fits the MACH filters and their correntropy verifiers."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamdet.bank import Decision, Group, Partition, Search
from streamdet.detection.search import GroupSearch
from streamdet.features.channels import COLOUR_CHANNELS, GREY_CHANNELS, Channels
from streamdet.filters.correntropy_bank import UnconstrainedDesign
from streamdet.filters.multichannel import loaded, multichannel_mach
from streamdet.peaks import Wanted, join, pick
from streamdet.training.clusters import clusters
from streamdet.training.parallel import each
from streamdet.training.recipe import Options
from streamdet.training.sampling import spread
from streamdet.training.varied.poses import (
    boxes_in_view,
    in_pixels,
    jittered,
    overlaps,
    upright,
)
from streamdet.training.varied.scenes import CELLS, OBJECT, Scenes
from streamdet.training.varied.symmetry import find_symmetry
from streamdet.verifiers.correntropy import Correntropy, Solutions

WINDOW = 7  # cells a side
_VIEWS, _CLUTTER = 1500, 8000  # windows of each class, and of each kind of clutter
_SCATTER, _NOISE = 0.5, 0.3  # the weights of S and of white noise, in MACH
_SIGMA, _LOADING = 1.4, 0.5
_MOST_FILTERS, _BUDGET = 8, 6e5  # for a class; and cells times filters, in 640×512 pixels
_MINED = 24000  # peaks, over all the scenes
_OFF_TARGET = 0.3  # overlap, below which a peak is clutter


class Peaks(NamedTuple):
    """What filters find in some scenes."""

    peaks: np.ndarray  # of PEAK
    places: np.ndarray  # of OBJECT, with x, y, size and scene
    shared: np.ndarray  # as from `overlaps`
    nearest: np.ndarray

    @staticmethod
    def pooled(parts: list["Peaks"]) -> "Peaks":
        peaks, *others = zip(*parts, strict=True)
        return Peaks(join(list(peaks)), *map(np.concatenate, others))

    @property
    def clutter(self) -> np.ndarray:
        return np.flatnonzero(self.shared.max(axis=1) < _OFF_TARGET)


class FilterFitter:
    def __init__(self, scenes: Scenes, options: Options) -> None:
        self.scenes, self._pins = scenes, options.pins
        rng, count = np.random.default_rng(0), COLOUR_CHANNELS if scenes.colour else GREY_CHANNELS
        zeros = np.zeros(count, np.float32)
        self._features = Channels(
            cell=scenes.sizes.cell, means=zeros, gains=zeros + 1, limits=scenes.limits
        )
        anywhere = random_places(scenes, scenes.outside(None), _CLUTTER, rng)
        windows = self._windows(anywhere, upright(anywhere))
        planes = windows.reshape(len(windows), count, -1)
        means, spreads = planes.mean(axis=(0, 2)), planes.std(axis=(0, 2))
        means[2:4] = 0  # so that the direction of an edge still turns with it
        gains = 1 / np.maximum(spreads, 0.1 * spreads.max() + 1e-6)
        self._features = self._features.but(means=means, gains=gains)
        windows = ((planes - means[:, None]) * gains[:, None]).reshape(len(windows), -1)
        clutter = loaded(_moments(windows), _NOISE)
        self.symmetry = find_symmetry(scenes, self._windows, clutter, options.rotations)
        scenes.objects["x"] -= self.symmetry.offset[0]
        scenes.objects["y"] -= self.symmetry.offset[1]
        # Where objects face any way and the labels do not say which, there is no angle to give.
        asked = options.rotations is not None and not self.symmetry.quarters
        self.angles = asked or bool(scenes.targets(None)["angle"].any())

    def fit(self, fold: int | None) -> Group:
        """From the scenes outside `fold`. The decision is not yet calibrated."""
        scenes, rng = self.scenes, np.random.default_rng(1)
        own, targets = scenes.outside(fold), scenes.targets(fold)
        views = {}
        for label in np.unique(targets["label"]).tolist():
            objects = np.resize(spread(targets[targets["label"] == label], _VIEWS), _VIEWS)
            turns = self.symmetry.draw(rng, _VIEWS, objects["angle"])
            poses = jittered(objects, turns, 0.04, 0.1, rng)
            views[label] = objects, poses, self._windows(objects, poses)
        anywhere = random_places(scenes, own, _CLUTTER, rng)
        anywhere = anywhere[_is_clutter(scenes, anywhere)] if len(targets) else anywhere
        typical = _moments(self._shown(anywhere, rng))
        group = self._mach(views, loaded(typical, _NOISE), targets)
        hard = self._hard(group, own, rng)
        group = self._mach(views, loaded((typical + _moments(hard)) / 2, _NOISE), targets)
        if self._pins.get("verifier") is False:
            return group
        verifier = self._correntropy(group, views, self._hard(group, own, rng))
        return group.but(verifiers=(verifier,), decision=Decision(weights=(0.3, 1.0)))

    def peaks(
        self, group: Group, which: np.ndarray, count: int, by_score: bool = False
    ) -> list[Peaks]:
        """The best `count` in each of those scenes: by their logit, or their MACH score."""
        scenes, search = self.scenes, GroupSearch(group)

        def best(scene: int) -> Peaks:
            peaks = search.find(scenes.pyramids[scene], Wanted(keep=2 * count))
            peaks = pick(
                peaks, np.argsort(-peaks["score" if by_score else "logit"], kind="stable")[:count]
            )
            places = np.zeros(len(peaks), OBJECT)
            places["x"], places["y"], places["scene"] = peaks["x"], peaks["y"], scene
            places["size"] = peaks["scale"] * scenes.sizes.unit
            return Peaks(peaks, places, *overlaps(scenes, places["scene"], upright(places)))

        return each(best, which)

    def find(self, group: Group, which: np.ndarray, most: int = _MINED) -> Peaks:
        """About `most` peaks in all, the best of each scene."""
        return Peaks.pooled(self.peaks(group, which, -(-most // len(which))))

    def _hard(self, group: Group, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        found = self.find(group, which, min(_CLUTTER, 300 * len(which)))
        places = found.places[found.clutter]
        if len(places) < 100:  # objects fill the pictures, or nothing else is in them
            places = np.append(places, random_places(self.scenes, which, 100, rng))
        return self._shown(np.resize(places, _CLUTTER), rng)

    def _shown(self, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turns = self.symmetry.draw(rng, len(places))
        return self._windows(places, jittered(places, turns, 0.04, 0.03, rng))

    def _windows(self, places: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """One row of features for each pose. The chips go through as one tall picture."""
        side, pool = WINDOW + 2, self._features.pool
        chips = self.scenes.chips(places["scene"], in_pixels(poses, pool * CELLS), pool * side)
        tall = chips.reshape(-1, *chips.shape[2:])
        planes = self._features.planes(tall if self.scenes.colour else tall[..., 0])
        windows = planes.reshape(len(planes), -1, side, side)[..., 1:-1, 1:-1]
        return windows.swapaxes(0, 1).reshape(len(poses), -1)

    def _counts(self, labels: list[int], targets: np.ndarray) -> list[int]:
        """Filters for each class: as many as its examples support and a frame can afford."""
        if "partitions" in self._pins:
            return [self._pins["partitions"]] * len(labels)
        sizes, counts = self.scenes.sizes, []
        for label in labels:
            first, last = sizes.levels[label]
            cells = sum(640 * 512 / (sizes.cell * s) ** 2 for s in sizes.scales[first : last + 1])
            views = np.count_nonzero(targets["label"] == label) * (1 + 3 * self.symmetry.quarters)
            count = min(math.sqrt(views), _BUDGET / len(labels) / cells)
            counts.append(int(np.clip(count, 2, _MOST_FILTERS)))
        return counts

    def _mach(self, views: dict[int, Any], clutter: np.ndarray, targets: np.ndarray) -> Group:
        sizes, whitening = self.scenes.sizes, np.linalg.inv(np.linalg.cholesky(clutter))
        filters, partitions, heights = [], [], []
        for label, count in zip(views, self._counts(list(views), targets), strict=True):
            objects, poses, windows = views[label]
            white = windows @ whitening.T.astype(np.float32)
            white /= np.linalg.norm(white, axis=1, keepdims=True) + 1e-9
            sides = boxes_in_view(objects, poses, False)[:, 2:4]
            for members in clusters(white, count):
                h, deviation = multichannel_mach(windows[members], clutter, _SCATTER)
                width, height = np.median(sides[members], axis=0) * sizes.unit
                filters.append(h)
                heights.append(windows[members] @ h / deviation)
                partitions.append(
                    Partition(
                        label=self.scenes.labels[label],
                        width=width,
                        height=height,
                        examples=len(np.unique(objects[members])),
                        typical_scale=sizes.medians[label] / sizes.unit,
                        gain=1 / deviation,
                        levels=sizes.levels[label],
                    )
                )
        # All the filters answer clutter equally, and a typical target scores 1.
        typical = max(float(np.median(np.concatenate(heights))), 0.1)
        return Group(
            features=self._features,
            partitions=tuple(part.but(gain=part.gain / typical) for part in partitions),
            filters=np.array(filters, np.float32).reshape(len(filters), -1, WINDOW, WINDOW),
            masks=np.ones((len(filters), WINDOW, WINDOW), np.bool_),
            correlation="linear",
            scales=sizes.scales,
            search=Search(first_peaks=Search().most_peaks),  # its peaks cost next to nothing
        )

    def _correntropy(self, group: Group, views: dict[int, Any], hard: np.ndarray) -> Correntropy:
        shape, labels = group.filters.shape[1:], np.array(group.windows.labels, object)
        gains = np.array([part.gain for part in group.partitions], np.float32)
        weights = group.filters.reshape(len(gains), -1) * gains[:, None]

        def whole(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return windows.reshape(-1, *shape), np.ones((len(windows), WINDOW, WINDOW), np.bool_)

        design = UnconstrainedDesign(*whole(hard), self._pins.get("sigma", _SIGMA), _LOADING)
        solved, claims = [], hard @ weights.T
        for label, (_, _, windows) in views.items():
            own = np.flatnonzero(labels == self.scenes.labels[label])
            scores = windows @ weights[own].T
            for column, p in enumerate(own.tolist()):
                means = [
                    design.rows(*whole(pool[_claimed(table, k)])).mean(axis=0)
                    for pool, table, k in ((windows, scores, column), (hard, claims, p))
                ]
                solved.append(design.solve(*means))
        # As with MACH, a class that is hard to tell from clutter must not drown the others.
        typical = np.median([height for _, height in solved])
        planes = (h.reshape(-1, *shape) / typical for h, _ in solved)
        return Correntropy.fit(Solutions(design, planes, standardised=False))


def random_places(
    scenes: Scenes, which: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Squares of the sizes searched. Each level has fewer than the one below."""
    places, scales = np.zeros(count, OBJECT), np.array(scenes.sizes.scales)
    places["scene"] = rng.choice(which, count)
    shapes = np.array([pyramid.shape for pyramid in scenes.pyramids])[places["scene"]]
    places["y"], places["x"] = (rng.random((count, 2)) * shapes - 0.5).T
    places["size"] = scenes.sizes.unit * rng.choice(scales, count, p=1 / scales / sum(1 / scales))
    return places


def _claimed(scores: np.ndarray, column: int) -> np.ndarray:
    """The rows that a filter wins, or nearly; a good many even if it wins none."""
    lead = scores[:, column] - scores.max(axis=1)
    return np.argsort(-lead, kind="stable")[: np.clip(np.count_nonzero(lead == 0), 100, 1000)]


def _is_clutter(scenes: Scenes, places: np.ndarray) -> np.ndarray:
    shared = overlaps(scenes, places["scene"], upright(places))[0].max(axis=1)
    return shared <= max(_OFF_TARGET, np.percentile(shared, 10))


def _moments(windows: np.ndarray) -> np.ndarray:
    return (windows.T @ windows).astype(np.float64) / len(windows)
