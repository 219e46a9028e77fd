"""Labelled boxes as upright pictures at full resolution, and the groups that they form."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from streamdet.features.direction import LUMA, mixed
from streamdet.features.exposure import normalise
from streamdet.labels import Box
from streamdet.training.collect import Chip, Collection
from streamdet.training.recipe import Range
from streamdet.training.shapes import STEADY, arc, by_size

Mix = tuple[float, float, float] | None

_SMALLEST = 8  # pixels a side: a point target is known by the background around it
_TINTED = 0.02  # of the edges' energy: with less off the grey axis, a template counts as grey
_DIM = 0.1  # of that energy: with less in brightness, the colours are mixed to show the edges


@dataclass(frozen=True, eq=False)
class Pattern:
    """One example, upright and at its class's size."""

    box: Box
    size: float  # the box's, over its class's
    pixels: np.ndarray  # grey or BGR, and smoothly filled in where the example has no data
    known: np.ndarray  # (rows, cols) float32: 1 where it has
    x: float  # the box's centre in `pixels`
    y: float
    reversed: bool = False

    @property
    def width(self) -> float:
        return self.box.width / self.size

    @property
    def height(self) -> float:
        return self.box.height / self.size

    def negative(self) -> "Pattern":
        return replace(self, pixels=self.pixels.max() - self.pixels, reversed=True)

    def plane(self, mix: Mix) -> np.ndarray:
        return mixed(self.pixels, mix)

    @cached_property
    def edge_colours(self) -> np.ndarray:
        """The covariance of blue, green and red across its edges, with a trace of 1."""
        pixels = self.pixels if self.pixels.ndim == 3 else np.dstack([self.pixels] * 3)
        shrunk = max(1, min(self.known.shape) // 48)
        small = cv2.resize(pixels, None, fx=1 / shrunk, fy=1 / shrunk, interpolation=cv2.INTER_AREA)
        changes = np.vstack([np.diff(small, axis=axis).reshape(-1, 3) for axis in (0, 1)])
        covariance = changes.T.astype(float) @ changes + 1e-20
        return covariance / np.trace(covariance)

    @property
    def has_colour(self) -> bool:
        return bool(1 - self.edge_colours.sum() / 3 > _TINTED)

    @property
    def mix(self) -> Mix:
        """None if brightness shows its edges, and else the mix of colours that best does."""
        luma = np.array(LUMA)
        if 3 * luma @ self.edge_colours @ luma > _DIM:
            return None
        axis = np.linalg.eigh(self.edge_colours)[1][:, -1]
        blue, green, red = (axis if axis @ luma >= 0 else -axis).round(2).tolist()
        return blue, green, red


def cut_patterns(collection: Collection, labels: set[str]) -> list[Pattern]:
    found = []
    for label in sorted(labels):
        chips = [chip for chip in collection.chips if chip.box.label == label]
        for chip, size in zip(chips, _sizes(chips).tolist(), strict=True):
            found.append(_cut(_sharpest(collection, chip), size))
    return found


def kin(patterns: list[Pattern]) -> list[list[Pattern]]:
    """Groups whose members can share their features and a window."""
    mixes = dict.fromkeys(pattern.mix for pattern in patterns)
    alike = ([pattern for pattern in patterns if pattern.mix == mix] for mix in mixes)
    return [group for own in alike for group in by_size(own, lambda each: each.known.shape)]


def _sharpest(collection: Collection, chip: Chip) -> Chip:
    """A large box's chip is kept at less than full resolution, but its picture may not be."""
    for frame in collection.labelled.frames if chip.unit > 1 else ():
        if any(box is chip.box for box in frame.boxes):
            box = chip.box
            reach = math.hypot(box.width, box.height) / 2 + 2
            top, left = max(0, int(box.y - reach)), max(0, int(box.x - reach))
            pixels = frame.pixels[top : int(box.y + reach) + 1, left : int(box.x + reach) + 1]
            image = normalise(pixels, frame.exposure, colour=True)[0]
            return Chip(box, image, box.x - left, box.y - top, 1)
    return chip


def _cut(chip: Chip, size: float) -> Pattern:
    box = chip.box
    rows, cols = (max(round(side / size), _SMALLEST) for side in (box.height, box.width))
    pixels = chip.posed((rows, cols), size)
    x, y = (np.array([cols, rows]) - 1) / 2 + chip.offset((rows, cols), size) / size
    known = np.isfinite(np.atleast_3d(pixels)).all(axis=2)
    # Without what lies beyond the picture, or is transparent all the way across.
    left, top, width, height = cv2.boundingRect(known.astype(np.uint8))
    part = np.s_[top : top + height, left : left + width]
    weights = known[part].astype(np.float32)
    return Pattern(box, size, fill_in(pixels[part], weights), weights, x - left, y - top)


def fill_in(pixels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each pixel that is not `known` gets about the mean of the nearest that are."""
    if known.all():
        return np.ascontiguousarray(pixels)
    weights = known if pixels.ndim == 2 else known[..., None]
    size, half = known.shape[::-1], [-(-side // 2) for side in known.shape[::-1]]
    pixels = np.where(weights > 0, pixels, np.float32(0))
    sums, cover = (
        cv2.resize(each, half, interpolation=cv2.INTER_AREA) for each in (pixels * weights, known)
    )
    means = sums / (cover if pixels.ndim == 2 else cover[..., None]).clip(1e-12)
    around = cv2.resize(fill_in(means, (cover > 0).astype(np.float32)), size)
    return np.where(weights > 0, pixels, around)


def coverage(known: np.ndarray, sigma: float) -> np.ndarray:
    """How much of a Gaussian about each pixel falls on known ones."""
    return cv2.GaussianBlur(known, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)


def labelled_ranges(collection: Collection, labels: set[str]) -> tuple[Range | None, Range | None]:
    """The angles and the sizes at which those classes were labelled, if any is not the usual."""
    chips = [[chip for chip in collection.chips if chip.box.label == name] for name in labels]
    sizes = np.concatenate([_sizes(each) for each in chips])
    scales = (float(sizes.min()), float(sizes.max())) if np.ptp(sizes) else None
    return arc([chip.box.angle or 0 for each in chips for chip in each]), scales


def _sizes(chips: list[Chip]) -> np.ndarray:
    """Each box's size over its class's."""
    sizes = np.sqrt([chip.box.width * chip.box.height for chip in chips])
    steady = sizes.max() <= STEADY * sizes.min()
    return np.ones(len(chips)) if steady else (sizes / np.median(sizes)).clip(1 / 8, 32)
