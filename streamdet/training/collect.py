"""Reads the training pictures once, keeping a chip for each box and a bounded sample of frames."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from streamdet.errors import InputError
from streamdet.features.exposure import Exposure, as_frame, measure_exposure, normalise
from streamdet.features.pyramid import shrink
from streamdet.labels import Box, Example

DEFAULT_FRAME_SHAPE = (512, 640)
_CONTEXT = 1.7  # a chip's size over its box's: room for a wider window and for alignment
_LARGEST_CHIP = 360  # pixels a side of a box, past which its chip is stored at half resolution
_KEPT_BYTES = 2**28  # for each of the two samples of frames


@dataclass(frozen=True, slots=True)
class Chip:
    """Normalised pixels around one box, NaN where the picture has none."""

    box: Box
    image: np.ndarray
    x: float  # the box's centre in `image`
    y: float
    unit: int  # frame pixels a side of one pixel of `image`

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


@dataclass(frozen=True, slots=True)
class Picture:
    name: str
    pixels: np.ndarray
    exposure: Exposure
    boxes: tuple[Box, ...]


@dataclass
class PictureSample:
    """Evenly spaced frames: when they outgrow the memory allowed, every other one goes."""

    frames: list[Picture] = field(default_factory=list)
    _seen: int = 0
    _stride: int = 1
    _bytes: int = 0

    def offer(self, frame: Picture) -> None:
        if self._seen % self._stride == 0:
            self.frames.append(frame)
            self._bytes += frame.pixels.nbytes
        self._seen += 1
        if self._bytes > _KEPT_BYTES and len(self.frames) > 1:
            self.frames, self._stride = self.frames[::2], 2 * self._stride
            self._bytes = sum(kept.pixels.nbytes for kept in self.frames)


@dataclass
class Collection:
    chips: list[Chip] = field(default_factory=list)
    labelled: PictureSample = field(default_factory=PictureSample)
    empty: PictureSample = field(default_factory=PictureSample)

    @property
    def frame_shape(self) -> tuple[int, int]:
        """The typical size of the pictures that are whole frames, and not chips."""
        area = float(np.median([chip.box.width * chip.box.height for chip in self.chips]))
        shapes = []
        for frame in self.labelled.frames + self.empty.frames:
            rows, cols = frame.pixels.shape[:2]
            centred = all(
                abs(box.x - cols / 2) < cols / 8 and abs(box.y - rows / 2) < rows / 8
                for box in frame.boxes
            )
            if rows * cols >= (16 if centred else 6) * area:
                shapes.append((rows, cols))
        shapes.sort(key=math.prod)
        return shapes[len(shapes) // 2] if shapes else DEFAULT_FRAME_SHAPE


def collect(examples: Iterable[Example]) -> Collection:
    collection = Collection()
    for example in examples:
        pixels = as_frame(example.pixels)
        if pixels.ndim == 3 and (pixels[..., 1:] == pixels[..., :1]).all():
            pixels = pixels[..., 0]
        if example.alpha is not None:
            pixels = pixels.astype(np.result_type(pixels, np.float32))
            pixels[example.alpha < 0.5] = np.nan
        # A flat picture is poor clutter but no mistake. Any box in it is refused below.
        exposure = measure_exposure(pixels)
        frame = Picture(example.name, pixels.copy(), exposure or Exposure(0, 1), example.boxes)
        collection.chips += [_chip(frame, box) for box in example.boxes]
        if exposure:
            (collection.labelled if example.boxes else collection.empty).offer(frame)
    if not collection.chips:
        raise InputError("the labels hold no object; give at least one row a label")
    return collection


def _chip(frame: Picture, box: Box) -> Chip:
    place = box.place or frame.name
    if not min(box.width, box.height) >= 2:
        raise InputError(f"{place}: a box must be at least 2 pixels wide and high")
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
    chip = Chip(box, image, x, y, unit)
    inside = chip.posed((math.ceil(box.height / unit), math.ceil(box.width / unit)), unit)
    inside = inside[np.isfinite(inside)]
    if not inside.size or inside.min() == inside.max():
        raise InputError(
            f"{place}: the box for {box.label!r} is one flat grey level, which no filter can "
            "match; widen it to take in the object's edges"
        )
    return chip
