"""Reads the training pictures once, keeping a chip for each box and a bounded sample of frames."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Generic, TypeVar

import cv2
import numpy as np

from streamdet.errors import InputError
from streamdet.evaluation.run import fingerprint
from streamdet.features.exposure import Exposure, as_frame, measure_exposure, normalise
from streamdet.features.pyramid import shrink
from streamdet.labels import Box, Example

DEFAULT_FRAME_SHAPE = (512, 640)
_CONTEXT = 1.7  # a chip's size over its box's: room for a wider window and for alignment
_LARGEST_CHIP = 360  # pixels a side of a box, past which its chip is stored at half resolution
_LABELLED_BYTES, _EMPTY_BYTES = 2**30, 2**28
_CHIP_BYTES = 2**29  # for each class
PICTURE_FOLDS, _RUNS = 3, 12
SMALLEST_WINDOW = 8  # pixels: a point target is known by its surroundings
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Chip:
    """Normalised pixels around one box, NaN where the picture has none."""

    box: Box
    image: np.ndarray
    x: float  # the box's centre in `image`
    y: float
    unit: int  # frame pixels a side of one pixel of `image`
    picture: int = 0  # the index of the one that it was cut from
    fold: int = -1  # that picture's

    def posed(self, shape: tuple[int, int], step: float, angle: float = 0.0) -> np.ndarray:
        """A view centred on the box, with pixels `step` frame pixels wide, turned to `angle`."""
        halvings, turn, _ = self._pose(shape, step, angle)
        on_grid = (turn == turn.round()).all()
        return cv2.warpAffine(
            shrink([self.image], halvings),
            turn,
            shape[::-1],
            flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if on_grid else cv2.INTER_LINEAR),
            borderValue=(math.nan,) * 3,
        )

    def offset(self, shape: tuple[int, int], step: float) -> np.ndarray:
        """From the centre of that upright view to the box's: (x, y) in frame pixels."""
        return self._pose(shape, step, 0.0)[2]

    def _pose(
        self, shape: tuple[int, int], step: float, angle: float
    ) -> tuple[int, np.ndarray, np.ndarray]:
        factor = step / self.unit
        halvings = 2 ** max(0, math.floor(math.log2(factor) + 1e-9))
        centre = np.array([self.x + 0.5, self.y + 0.5]) / halvings - 0.5
        turn = cv2.getRotationMatrix2D((0, 0), (self.box.angle or 0) - angle, factor / halvings)
        exact = turn[:, 2] = centre - turn[:, :2] @ ((np.array(shape[::-1]) - 1) / 2)
        if abs(turn[0, 0] - 1) + abs(turn[0, 1]) < 1e-6:  # interpolating would only blur it
            turn = np.floor(turn + 0.5 + 1e-6)
        return halvings, turn, (exact - turn[:, 2]) * halvings * self.unit


@dataclass(slots=True, eq=False)
class Picture:
    name: str
    pixels: np.ndarray
    exposure: Exposure
    boxes: tuple[Box, ...]
    ignored: tuple[Box, ...] = ()
    index: int = 0  # in the order read
    fold: int = -1  # until `Collection.deal`

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def is_frame(self, box_area: float) -> bool:
        """Whether it is a whole frame, and not a chip cut around one object of about that area."""
        rows, cols = self.shape
        centred = all(
            abs(box.x - cols / 2) < cols / 8 and abs(box.y - rows / 2) < rows / 8
            for box in self.boxes
        )
        return rows * cols >= (16 if centred else 6) * box_area


@dataclass
class Sample(Generic[T]):
    """Evenly spaced items: when they outgrow the memory allowed, every other one goes."""

    most_bytes: int
    frames: list[T] = field(default_factory=list)
    _sizes: list[int] = field(default_factory=list)
    _seen: int = 0
    _stride: int = 1
    _bytes: int = 0

    def offer(self, item: T, size: int) -> None:
        if self._seen % self._stride == 0:
            self.frames.append(item)
            self._sizes.append(size)
            self._bytes += size
        self._seen += 1
        if self._bytes > self.most_bytes and len(self.frames) > 1:
            self.frames, self._sizes = self.frames[::2], self._sizes[::2]
            self._bytes, self._stride = sum(self._sizes), 2 * self._stride


@dataclass
class Collection:
    chips: list[Chip] = field(default_factory=list)
    labelled: Sample[Picture] = field(default_factory=lambda: Sample(_LABELLED_BYTES))
    empty: Sample[Picture] = field(default_factory=lambda: Sample(_EMPTY_BYTES))
    fingerprints: list[str] = field(default_factory=list)  # of every picture read

    @property
    def pictures(self) -> list[Picture]:
        return self.labelled.frames + self.empty.frames

    @cached_property
    def frame_shape(self) -> tuple[int, int]:
        """The typical size of the pictures that are whole frames, and not chips."""
        area = float(np.median([chip.box.width * chip.box.height for chip in self.chips]))
        shapes = [p.shape for p in self.pictures if p.is_frame(area)]
        shapes.sort(key=math.prod)
        return shapes[len(shapes) // 2] if shapes else DEFAULT_FRAME_SHAPE

    def deal(self, targets: set[str]) -> bool:
        """Give each picture a fold, if whole frames can be held out. Returns whether they can.

        Neighbouring video frames are near copies, so a fold takes runs of pictures.
        """
        boxes = [[box for box in p.boxes if box.label in targets] for p in self.pictures]
        with_targets = [p for p, own in zip(self.pictures, boxes, strict=True) if own]
        area = float(np.median([box.width * box.height for own in boxes for box in own] or [1]))
        frames = sum(picture.is_frame(area) for picture in with_targets)
        if frames < max(PICTURE_FOLDS, len(with_targets) / 2):
            return False
        for run in (
            with_targets,
            [p for p, own in zip(self.pictures, boxes, strict=True) if not own],
        ):
            for i, picture in enumerate(run):
                picture.fold = i * min(_RUNS, len(run)) // len(run) % PICTURE_FOLDS
        # A chip whose picture was not kept goes with the nearest one that was.
        indices = [picture.index for picture in self.labelled.frames]
        nearest = np.interp([chip.picture for chip in self.chips], indices, range(len(indices)))
        folds = (self.labelled.frames[round(i)].fold for i in nearest)
        self.chips = [
            replace(chip, fold=fold) for chip, fold in zip(self.chips, folds, strict=True)
        ]
        return True


def collect(examples: Iterable[Example]) -> Collection:
    collection = Collection()
    chips: dict[str, Sample[tuple[int, Chip]]] = defaultdict(lambda: Sample(_CHIP_BYTES))
    order = count()
    firsts: dict[str, Picture] = {}  # no class may lose all its pictures to the sampling
    for index, example in enumerate(examples):
        collection.fingerprints.append(fingerprint(example.pixels))
        pixels = as_frame(example.pixels)
        if pixels.ndim == 3 and (pixels[..., 1:] == pixels[..., :1]).all():
            pixels = pixels[..., 0]
        if example.alpha is not None:
            pixels = pixels.astype(np.result_type(pixels, np.float32))
            pixels[example.alpha < 0.5] = np.nan
        # A flat picture is poor clutter but no mistake. Any box in it is refused below.
        exposure = measure_exposure(pixels)
        picture = Picture(
            example.name,
            pixels.copy(),
            exposure or Exposure(0, 1),
            example.boxes,
            example.ignored,
            index,
        )
        for box in example.boxes:
            chip = _chip(picture, box)
            firsts.setdefault(box.label, picture)
            chips[box.label].offer((next(order), chip), chip.image.nbytes)
        if exposure:
            sample = collection.labelled if example.boxes or example.ignored else collection.empty
            sample.offer(picture, pixels.nbytes)
    kept = {*collection.labelled.frames, *firsts.values()}
    collection.labelled.frames = sorted(kept, key=lambda picture: picture.index)
    collection.chips = [chip for _, chip in sorted(n for own in chips.values() for n in own.frames)]
    if not collection.chips:
        raise InputError("the labels hold no object; give at least one row a label")
    return collection


def _chip(frame: Picture, box: Box) -> Chip:
    place = box.place or frame.name
    if not min(box.width, box.height) > 0:
        raise InputError(f"{place}: a box must have a width and a height")
    cos, sin = (abs(f(math.radians(box.angle or 0))) for f in (math.cos, math.sin))
    reach_x = _CONTEXT * (box.width * cos + box.height * sin) / 2 + 16
    reach_y = _CONTEXT * (box.height * cos + box.width * sin) / 2 + 16
    top, left = max(0, int(box.y - reach_y)), max(0, int(box.x - reach_x))
    pixels = frame.pixels[
        top : max(0, int(box.y + reach_y) + 1), left : max(0, int(box.x + reach_x) + 1)
    ]
    if not pixels.size:
        raise InputError(f"{place}: the box lies outside the picture")
    unit = 2 ** max(0, math.ceil(math.log2(math.sqrt(box.width * box.height) / _LARGEST_CHIP)))
    image = shrink([normalise(pixels, frame.exposure, colour=True)[0]], unit)
    x, y = (box.x - left + 0.5) / unit - 0.5, (box.y - top + 0.5) / unit - 0.5
    chip = Chip(box, image, x, y, unit, frame.index)
    rows, cols = (math.ceil(max(side / unit, SMALLEST_WINDOW)) for side in (box.height, box.width))
    inside = chip.posed((rows, cols), unit)
    inside = inside[np.isfinite(inside)]
    if not inside.size or inside.min() == inside.max():
        raise InputError(
            f"{place}: the box for {box.label!r} is one flat grey level, which no filter can "
            "match; widen it to take in the object's edges"
        )
    return chip
