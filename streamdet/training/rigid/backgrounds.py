"""Where false alarms are looked for: pieces of the pictures, and made-up clutter."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise, product

import cv2
import numpy as np

from streamdet.features.exposure import normalise
from streamdet.features.pyramid import Pyramid, shrink
from streamdet.training.collect import Collection, Picture
from streamdet.training.rigid.families import Family
from streamdet.training.sampling import spread

# Areas are counted in boxes, so that they mean the same for objects of any size.
_SIDE = 8
_ENOUGH_AREA = 200  # with less real clutter than this, made-up clutter is added
_MADE_UP_COUNT = 8
MADE_UP, UNBOXED = "made-up clutter", "outside the boxes"


@dataclass(frozen=True, slots=True)
class Piece:
    """Where part of a background came from."""

    name: str
    left: int  # in the background's pixels
    top: int
    width: int
    height: int
    origin: tuple[int, int]  # (x, y) of its first pixel in the frame


@dataclass(frozen=True, eq=False)
class Background:
    image: np.ndarray  # normalised, with pixels of `unit` frame pixels
    unit: int
    boxes: tuple[tuple[float, ...], ...]  # the targets: x, y, width, height, angle; frame pixels
    source: str
    pieces: tuple[Piece, ...] = ()
    fold: int = 0

    def pyramid(self) -> Pyramid:
        return Pyramid(self.image, unit=self.unit)

    @cached_property
    def area(self) -> float:
        """In frame pixels, without the gaps."""
        return np.count_nonzero(self.image == self.image) / self.image[0, 0].size * self.unit**2

    @property
    def free_area(self) -> float:
        """The area with no target, or 0 if targets crowd the background too much to judge it by."""
        free = self.area - sum(box[2] * box[3] for box in self.boxes)
        return free if free > self.area / 2 else 0.0

    def flipped(self, axis: int) -> "Background":
        """Upside down (0) or mirrored (1): the same kind of background, but new to the filters."""
        end = self.image.shape[axis] * self.unit - 1
        boxes = tuple(
            (end - x if axis else x, y if axis else end - y, width, height, -angle)
            for x, y, width, height, angle in self.boxes
        )
        return replace(self, image=np.flip(self.image, axis).copy(), boxes=boxes, pieces=())


def cut_backgrounds(collection: Collection, family: Family, most_area: int) -> list[Background]:
    """Backgrounds of about `most_area` boxes from each source, dealt to the folds in runs."""
    sources = [
        _pieces(collection.empty.frames, "clutter", family, most_area),
        _pieces(collection.labelled.frames, UNBOXED, family, most_area),
    ]
    folds = family.fold_count
    real = sum(background.free_area for backgrounds in sources for background in backgrounds)
    if real < _ENOUGH_AREA * family.size**2:
        rng = np.random.default_rng(0)
        sources.append([_made_up(family, rng) for _ in range(_MADE_UP_COUNT)])
    return [
        background
        if family.by_picture and background.pieces
        else replace(
            background, fold=i * min(2 * folds, len(backgrounds)) // len(backgrounds) % folds
        )
        for backgrounds in sources
        for i, background in enumerate(backgrounds)
    ]


def _background_shape(family: Family) -> tuple[int, int]:
    """In frame pixels."""
    largest = max(1.0, family.scales[1]) if family.scales else 1.0
    side = max(_SIDE * family.size, 3 * largest * max(family.width, family.height), 128)
    return (math.ceil(side / family.unit) * family.unit,) * 2


def _pieces(frames: list[Picture], source: str, family: Family, most_area: int) -> list[Background]:
    """Large frames are cut up and small ones are packed side by side."""
    rows, cols = _background_shape(family)
    cuts: list[tuple[Picture, tuple[int, int], tuple[int, int]]] = []
    for frame in frames:
        edges = [
            pairwise(np.linspace(0, side, max(1, round(side / most)) + 1).astype(int).tolist())
            for side, most in zip(frame.pixels.shape, (rows, cols), strict=False)
        ]
        cuts += [(frame, down, across) for down, across in product(*edges)]
    area = sum((bottom - top) * (right - left) for _, (top, bottom), (left, right) in cuts)
    chosen = spread(
        np.arange(len(cuts)), math.ceil(len(cuts) * most_area * family.size**2 / max(area, 1))
    )
    parts = [_cut(*cuts[i], source, family) for i in chosen]
    small = [part for part in parts if part.area < 16 * family.size**2]
    large = [part for part in parts if part.area >= 16 * family.size**2]
    runs = groupby(sorted(small, key=lambda part: part.fold), lambda part: part.fold)
    size = rows // family.unit, cols // family.unit
    return large + [sheet for _, run in runs for sheet in _pack(list(run), *size)]


def _cut(
    frame: Picture, down: tuple[int, int], across: tuple[int, int], source: str, family: Family
) -> Background:
    (top, bottom), (left, right) = down, across
    image = normalise(frame.pixels[top:bottom, left:right], frame.exposure, family.is_colour)[0]
    image = shrink([image], family.unit)
    if family.is_colour and image.ndim == 2:
        image = np.dstack([image] * 3)
    boxes = tuple(
        (box.x - left, box.y - top, float(box.width), float(box.height), float(box.angle or 0))
        for box in (*(b for b in frame.boxes if b.label in family.classes), *frame.ignored)
        if abs(box.x - (left + right) / 2) < (right - left + max(box.width, box.height)) / 2
        and abs(box.y - (top + bottom) / 2) < (bottom - top + max(box.width, box.height)) / 2
    )
    piece = Piece(frame.name, 0, 0, image.shape[1], image.shape[0], (left, top))
    return Background(image, family.unit, boxes, source, (piece,), frame.fold)


def _pack(parts: list[Background], rows: int, cols: int) -> list[Background]:
    sheets: list[list[tuple[Background, int, int]]] = []
    top, left, bottom = rows, cols, rows
    for part in parts:
        height, width = part.image.shape[:2]
        if left + width > cols:
            top, left = bottom, 0
        if top + height > rows and left == 0:
            sheets.append([])
            top = bottom = 0
        sheets[-1].append((part, left, top))
        left, bottom = left + width, max(bottom, top + height)

    backgrounds = []
    for sheet in sheets:
        first = sheet[0][0]
        height = max(top + part.image.shape[0] for part, _, top in sheet)
        width = max(left + part.image.shape[1] for part, left, _ in sheet)
        image = np.full((height, width, *first.image.shape[2:]), np.nan, np.float32)
        boxes, pieces = [], []
        for part, left, top in sheet:
            image[top : top + part.image.shape[0], left : left + part.image.shape[1]] = part.image
            boxes += [
                (x + left * part.unit, y + top * part.unit, *rest) for x, y, *rest in part.boxes
            ]
            pieces.append(replace(part.pieces[0], left=left, top=top))
        backgrounds.append(
            Background(image, first.unit, tuple(boxes), first.source, tuple(pieces), first.fold)
        )
    return backgrounds


def _made_up(family: Family, rng: np.random.Generator) -> Background:
    """Overlapping discs and boxes of every size, in the chips' own grey levels and grain."""
    rows, cols = (side // family.unit for side in _background_shape(family))
    size = family.size / family.unit
    shape = (round(family.height / family.unit), round(family.width / family.unit))
    sample = family.chips[rng.integers(family.targets)].posed(shape, family.unit)
    if sample.ndim == 3 and not family.is_colour:
        sample = sample.mean(axis=2)
    values = sample.reshape(math.prod(shape), -1)
    values = values[np.isfinite(values).all(axis=1)]
    bends = np.abs(np.diff(sample, 2, axis=0))
    grain = np.median(np.append(bends[np.isfinite(bends)], 0)) / 1.65

    image = np.full((rows, cols, values.shape[1]), values.mean(axis=0), np.float32)
    count = round(6 * rows * cols / size**2)
    for radius in np.sort(size / rng.uniform(1.2, 12, count))[::-1]:
        place = (rng.uniform(0, cols), rng.uniform(0, rows))
        sides = (2 * radius, 2 * radius * rng.uniform(0.3, 1))
        box = (place, sides, rng.choice([0, 90, rng.uniform(0, 180)]))
        colour = values[rng.integers(len(values))].tolist()
        if rng.random() < 0.5:
            cv2.ellipse(image, box, colour, -1)
        else:
            cv2.fillConvexPoly(image, cv2.boxPoints(box).round().astype(np.int32), colour)
    image = cv2.GaussianBlur(image, (0, 0), 0.8)
    image += rng.standard_normal(image.shape, np.float32) * (grain + 0.01 * values.std())
    return Background(image, family.unit, (), MADE_UP)
