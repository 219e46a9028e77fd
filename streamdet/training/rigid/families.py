"""Classes of about one size share a window, and become one group of the bank."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamdet.features.protocol import Features
from streamdet.training.collect import PICTURE_FOLDS, SMALLEST_WINDOW, Chip
from streamdet.training.recipe import Range
from streamdet.training.sampling import spread
from streamdet.training.shapes import STEADY, arc, by_size

FOLDS = 4

_WORKING_SIZE = 180  # pixels a side of a box, past which training works at half resolution
_BLOCKS = 12  # runs of consecutive examples in a class; a run stays in one fold


@dataclass(frozen=True, eq=False)
class Family:
    """The targets of one group, followed by every other labelled object as a confuser."""

    chips: list[Chip]
    targets: int  # how many of `chips` are targets
    sizes: np.ndarray  # each chip's size over that of its class
    width: float  # of a window that holds the box at scale 1, in frame pixels
    height: float
    rotations: Range | None
    scales: Range | None

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([chip.box.label for chip in self.chips], object)

    @cached_property
    def classes(self) -> dict[str, np.ndarray]:
        """The chips of each target class: in order of aspect, if all have one."""
        found = {}
        for label in sorted(set(self.labels[: self.targets])):
            members = np.flatnonzero(self.labels == label)
            if self.has_aspects(members):
                members = members[np.argsort(self.aspects[members], kind="stable")]
            found[label] = members
        return found

    @cached_property
    def aspects(self) -> np.ndarray:
        return np.array([chip.box.aspect for chip in self.chips], float) % 360

    def has_aspects(self, members: np.ndarray) -> bool:
        aspects = self.aspects[members]
        return bool(np.isfinite(aspects).all() and (len(aspects) == 1 or np.ptp(aspects) > 0))

    @cached_property
    def can_hold_out(self) -> bool:
        enough = np.median([len(members) for members in self.classes.values()]) >= FOLDS
        return bool(enough)

    @cached_property
    def by_picture(self) -> bool:
        """Whether its chips come from whole frames, and from every fold of those."""
        return {chip.fold for chip in self.chips[: self.targets]} == set(range(PICTURE_FOLDS))

    @property
    def fold_count(self) -> int:
        return PICTURE_FOLDS if self.by_picture else FOLDS

    @cached_property
    def folds(self) -> np.ndarray:
        """Each chip's fold, or -1 for one that is never held out.

        Neighbouring video frames are near copies, so folds take whole runs of them. Views with an
        aspect are dealt round instead, since a missing run would be a missing side of the object.
        """
        if self.by_picture:
            return np.array([chip.fold for chip in self.chips])
        folds = np.full(len(self.chips), -1)
        for members in self.classes.values():
            if len(members) > 1:
                order = np.arange(len(members))
                if not self.has_aspects(members):
                    order = order * min(_BLOCKS, len(members)) // len(members)
                folds[members] = order % FOLDS
        folds[self.targets :] = np.arange(len(self.chips) - self.targets) % FOLDS
        return folds

    @property
    def size(self) -> float:
        return math.sqrt(self.width * self.height)

    @property
    def unit(self) -> int:
        """Picture pixels a side of one pixel of the pictures that training works on."""
        return 2 ** max(0, math.ceil(math.log2(self.size / _WORKING_SIZE)))

    @cached_property
    def is_colour(self) -> bool:
        return all(chip.image.ndim == 3 for chip in self.chips[: self.targets])

    @cached_property
    def has_surroundings(self) -> bool:
        """Whether most pictures show more than their boxes."""
        ratios = [
            math.prod(chip.image.shape[:2]) * chip.unit**2 / (chip.box.width * chip.box.height)
            for chip in self.chips[: self.targets]
        ]
        return bool(np.median(ratios) > 1.5)

    def thinned(self, most: int) -> "Family":
        """With about `most` targets at most, taken evenly from each class."""
        if self.targets <= most:
            return self
        share = most / self.targets
        kept = [spread(m, max(2 * FOLDS, round(share * len(m)))) for m in self.classes.values()]
        targets = np.sort(np.concatenate(kept))
        order = np.append(targets, spread(np.arange(self.targets, len(self.chips)), most))
        chips = [self.chips[i] for i in order]
        return replace(self, chips=chips, targets=len(targets), sizes=self.sizes[order])

    def poses(self, features: Features, cells: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The angles and scales to search with a window whose longer side has `cells`.

        Halfway between two steps, the window's edge is about a cell out; half that for
        features that pool finer pixels, whose cells are wide.
        """
        step = float(np.clip((2.2 if features.pool > 1 else 4.4) / cells, 0.05, 0.15))
        angles, scales = [0.0], [1.0]
        if self.rotations:
            low, high = self.rotations
            if high - low >= 360 - 2 * math.degrees(step):
                count = 4 * math.ceil(math.pi / 2 / step)
                angles = [360 * i / count for i in range(count)]
            else:
                angles = _ladder(low, high, math.degrees(step))
        if self.scales:
            low, high = map(math.log, self.scales)
            scales = [math.exp(rung) for rung in _ladder(low, high, max(1.2 * step, 0.08))]
        return tuple(angles), tuple(scales)


def _ladder(low: float, high: float, step: float) -> list[float]:
    """Rungs about `step` apart from end to end. If zero is in range it is one: the trained pose."""
    anchor = min(max(0.0, low), high)
    rungs = {anchor}
    for end in (low, high):
        count = math.ceil(abs(end - anchor) / step - 0.3)
        rungs |= {anchor + (end - anchor) * i / count for i in range(1, count + 1)}
    return sorted(rungs)


def families(
    chips: list[Chip], targets: set[str], rotations: Range | None, scales: Range | None
) -> list[Family]:
    labels = np.array([chip.box.label for chip in chips], object)
    boxes = np.array([(chip.box.width, chip.box.height) for chip in chips], float)
    sizes = np.sqrt(boxes.prod(axis=1))
    windows = {}
    for label in sorted(set(labels)):
        own = labels == label
        low, middle, high = np.percentile(sizes[own], [5, 50, 95])
        sizes[own] = sizes[own] / middle if high > STEADY * low else 1
        windows[label] = np.percentile(boxes[own] / sizes[own, None], 70, axis=0)

    kin = by_size(
        sorted(targets, key=lambda name: (windows[name].prod(), name)), windows.__getitem__
    )

    found = []
    for members in kin:
        own = np.array([label in members for label in labels])
        # Other objects are negatives whatever their number, so a sample of them will do.
        others = spread(np.flatnonzero(~own), max(1000, int(own.sum())))
        order = np.concatenate([np.flatnonzero(own), others])
        width, height = np.max([windows[name] for name in members], axis=0).clip(SMALLEST_WINDOW)
        seen = np.percentile(sizes[own], [1, 99]).clip(1 / 8, 32)
        found.append(
            Family(
                [chips[i] for i in order],
                int(own.sum()),
                sizes[order],
                float(width),
                float(height),
                rotations or arc([chips[i].box.angle or 0.0 for i in np.flatnonzero(own)]),
                scales or ((float(seen[0]), float(seen[1])) if np.ptp(seen) else None),
            )
        )
    return found
