"""The training pictures as pyramids, their objects as arrays, and the sizes to search."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamdet.features.exposure import ExposureLimits, normalise
from streamdet.features.pyramid import Pyramid, shrink
from streamdet.kernels.chips import cut_chip, new_scratch, octave_for
from streamdet.kernels.jit import kernel
from streamdet.labels import Box
from streamdet.training.collect import PICTURE_FOLDS, Picture
from streamdet.training.recipe import Range
from streamdet.training.sampling import spread
from streamdet.verifiers.network import SizePrior

CELLS = 4.5  # along an object's longer side
STEP = math.sqrt(2)  # between levels
CONFUSER, IGNORED, NOTHING = -1, -2, -3  # in place of a class's index
OBJECT = np.dtype(
    [(name, "f8") for name in ("x", "y", "width", "height", "angle", "size")]
    + [("label", "i8"), ("scene", "i8")]
)
_FINEST_CELL = 2  # pixels; a point target is known by its surroundings
SMALLEST = _FINEST_CELL * CELLS / math.sqrt(STEP)  # the size that any smaller object counts as
_MOST_VALUES, _MOST_PICTURES = 2**27, 400
_OCTAVES = 10
# The logits that a box loses for each deviation past its class's sizes; and the least deviation.
_UNLIKELY, _LEAST_SPREAD = 2.0, 0.3


@dataclass(frozen=True)
class Sizes:
    cell: int
    scales: tuple[float, ...]
    levels: tuple[tuple[int, int], ...]  # the first and last for each class
    medians: tuple[float, ...]  # of each class's longer side, in pixels
    priors: tuple[SizePrior, ...]

    @property
    def unit(self) -> float:
        """An object's longer side at scale 1."""
        return CELLS * self.cell


def choose_sizes(classes: list[np.ndarray], asked: Range | None) -> Sizes:
    """From each class's objects. The fewer their pictures, the further past them it searches."""
    spans, priors, medians = [], [], [float(np.median(objects["size"])) for objects in classes]
    for objects, median in zip(classes, medians, strict=True):
        own, pictures = objects["size"], len(np.unique(objects["scene"]))
        doubt = math.exp(3 * np.log(own).std() / math.sqrt(pictures))
        low, high = np.percentile(own, [5, 100]) * (1 / doubt, doubt)
        spans.append(np.multiply(asked, median) if asked else (low, high))
        least, most = spans[-1] if asked else (own.min() / doubt, own.max() * doubt)
        slope = _UNLIKELY / max(float(np.log2(own).std()), _LEAST_SPREAD)
        priors.append(SizePrior(low=least, high=most, slope=slope))
    # A level serves sizes up to half a step away.
    smallest = min(min(low * math.sqrt(STEP), math.sqrt(low * high)) for low, high in spans)
    cell = int(np.clip(round(smallest / CELLS), _FINEST_CELL, 1024))
    levels = np.rint(np.log(np.array(spans) / (CELLS * cell)) / math.log(STEP)).clip(0, 12)
    scales = tuple(2 ** (level / 2) for level in range(int(levels.max()) + 1))
    return Sizes(
        cell, scales, tuple((int(a), int(b)) for a, b in levels), tuple(medians), tuple(priors)
    )


class Scenes:
    """At most as many pictures as memory and time allow, evenly spaced."""

    def __init__(self, pictures: list[Picture], labels: list[str], scales: Range | None) -> None:
        self.labels = labels
        every = self._objects(pictures)
        classes = [every[every["label"] == k] for k in range(len(labels))]
        self.sizes = choose_sizes(classes, scales)
        self.colour = _is_colour(pictures)
        self.channels = 3 if self.colour else 1
        # Nothing reads pixels finer than a quarter of a cell.
        self.unit = 2 ** max(0, math.floor(math.log2(self.sizes.cell / 4)))
        values = sum(math.prod(p.pixels.shape[:2]) for p in pictures) * self.channels / self.unit**2
        most = min(_MOST_PICTURES, math.ceil(len(pictures) * _MOST_VALUES / values))
        rare = [objects["scene"] for objects in classes]
        rare += [
            np.flatnonzero([p.fold == fold for p in pictures]) for fold in range(PICTURE_FOLDS)
        ]
        kept = np.concatenate(
            [spread(np.arange(len(pictures)), most), *(spread(r, 3) for r in rare)]
        )
        self.pictures = [pictures[i] for i in np.unique(kept)]
        self.folds = np.array([picture.fold for picture in self.pictures])
        self.objects = self._objects(self.pictures)
        self.limits = ExposureLimits.of(p.exposure for p in self.pictures if p.boxes)
        self.pyramids = [self._pyramid(picture) for picture in self.pictures]

    def outside(self, fold: int | None) -> np.ndarray:
        return np.flatnonzero(self.folds != fold)

    def targets(self, fold: int | None) -> np.ndarray:
        """The objects to be found, outside `fold`; and those of any class that has none there."""
        labels, outside = self.objects["label"], self.folds[self.objects["scene"]] != fold
        return self.objects[(labels >= 0) & (outside | ~np.isin(labels, labels[outside]))]

    @cached_property
    def bounds(self) -> np.ndarray:
        """Scene s has the objects from `bounds[s]` to `bounds[s + 1]`."""
        return self.objects["scene"].searchsorted(np.arange(len(self.pictures) + 1))

    def chips(
        self, scenes: np.ndarray, poses: np.ndarray, side: int, halved: np.ndarray | int = 0
    ) -> np.ndarray:
        """(n, side, side, channels), for poses as `cut_chip` takes them.

        Each shows only the detail that it would have in a picture `halved` so many times.
        """
        pixels, index = self._atlas
        steps = np.sqrt(np.abs(np.linalg.det(poses[:, :, :2]))) / self.unit
        octaves = np.maximum(octave_for(steps), halved - int(math.log2(self.unit))).clip(
            0, _OCTAVES - 1
        )
        out = np.empty((len(poses), side, side, self.channels), np.float32)
        _cut_all(pixels, index[scenes, octaves], poses, self.unit * 2.0**octaves, out)
        return out

    @cached_property
    def _atlas(self) -> tuple[np.ndarray, np.ndarray]:
        """Every octave of every scene in one array; and each one's start, rows, columns, depth."""
        images = [np.atleast_3d(p.octave(k)) for p in self.pyramids for k in range(_OCTAVES)]
        starts = np.cumsum([0] + [image.size for image in images[:-1]])
        index = np.column_stack([starts, [image.shape for image in images]])
        return np.concatenate([image.ravel() for image in images]), index.reshape(-1, _OCTAVES, 4)

    def _pyramid(self, picture: Picture) -> Pyramid:
        exposure = self.limits.apply(picture.exposure)
        image, has_missing = normalise(picture.pixels, exposure, self.colour)
        return Pyramid(shrink([image], self.unit), has_missing, self.unit)

    def _objects(self, pictures: list[Picture]) -> np.ndarray:
        index = {label: k for k, label in enumerate(self.labels)}

        def row(box: Box, label: int, scene: int) -> tuple[float, ...]:
            size = max(box.width, box.height, SMALLEST)
            return box.x, box.y, box.width, box.height, box.angle or 0, size, label, scene

        rows = []
        for scene, picture in enumerate(pictures):
            rows += [row(box, index.get(box.label, CONFUSER), scene) for box in picture.boxes]
            rows += [row(box, IGNORED, scene) for box in picture.ignored]
        return np.array(rows, OBJECT)


def _is_colour(pictures: list[Picture]) -> bool:
    """Grey pictures are often saved as colour, with a trace of it from compression."""
    shares = []
    for i in spread(np.arange(len(pictures)), 30):
        pixels = np.atleast_3d(pictures[i].pixels)[::3, ::3].astype(np.float32)
        chroma = np.nan_to_num(pixels - pixels[..., :1]).std(axis=(0, 1)).max()
        shares.append(chroma / (np.nan_to_num(pixels).std() or 1))
    return bool(np.median(shares) > 0.02)


@kernel
def _cut_all(
    pixels: np.ndarray, index: np.ndarray, poses: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    scratch = new_scratch(out.shape[1])
    for n in range(len(poses)):
        start, rows, cols, depth = index[n, 0], index[n, 1], index[n, 2], index[n, 3]
        image = pixels[start : start + rows * cols * depth].reshape(rows, cols, depth)
        cut_chip(image, poses[n], units[n], out[n], scratch)
