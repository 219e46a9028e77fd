"""Small test pictures: one chip at a random pose, with clutter wherever it has no pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamdet.detection.features import Picture
from streamdet.training.families import Family, spread
from streamdet.training.scenery import Tile

_LEAST, _MOST = 40, 700  # probes in a fold


@dataclass(frozen=True, slots=True)
class Probe:
    image: np.ndarray
    unit: int
    label: str
    is_target: bool
    aspect: float
    box: tuple[float, ...]  # x, y, width, height, angle; frame pixels

    def picture(self) -> Picture:
        return Picture(self.image, unit=self.unit)


def make_probes(family: Family, tiles: list[Tile], fold: int, turned: bool) -> list[Probe]:
    """The chips of one fold. With too few to hold any out, all the targets, distorted."""
    rng = np.random.default_rng(fold)
    chosen = np.flatnonzero(family.folds == fold)
    targets, confusers = chosen[chosen < family.targets], chosen[chosen >= family.targets]
    if not family.can_hold_out:
        targets = np.arange(family.targets)
    targets = (
        np.resize(spread(targets, _MOST), np.clip(len(targets), _LEAST, _MOST))
        if len(targets)
        else targets
    )
    grounds = [tile for tile in tiles if not tile.boxes] or tiles
    return [
        _probe(family, int(i), grounds[rng.integers(len(grounds))], turned, rng)
        for i in (*targets, *spread(confusers, _MOST // 2))
    ]


def _probe(family: Family, i: int, ground: Tile, turned: bool, rng: np.random.Generator) -> Probe:
    chip, unit = family.chips[i], family.unit
    scale = math.exp(rng.uniform(*np.log(family.scales))) if family.scales else 1.0
    angle = rng.uniform(*family.rotations) if turned and family.rotations else 0.0
    sides = (
        (family.height, family.width)
        if not angle
        else (math.hypot(family.height, family.width) * 0.85,) * 2
    )
    # Whole pixels added on both sides keep the box on the pixel grid. Trimming then moves it to a
    # random place within a coarse cell.
    rows, cols = (
        round(side * scale / unit) + 2 * math.ceil(0.25 * side * scale / unit + 4) for side in sides
    )
    top, left = rng.integers(0, 8, 2).tolist()
    image = chip.posed((rows, cols), unit * family.sizes[i] / scale, angle)[top:, left:].copy()
    if image.ndim == 3 and not family.is_colour:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    elif image.ndim == 2 and family.is_colour:
        image = np.dstack([image] * 3)
    contrast = float(np.nanstd(image))

    start = rng.integers(ground.image.shape[:2])
    backdrop = ground.image.take(start[0] + np.arange(len(image)), 0, mode="wrap")
    backdrop = backdrop.take(start[1] + np.arange(image.shape[1]), 1, mode="wrap")
    image = np.where(np.isnan(image), backdrop, image)
    if not family.can_hold_out and i < family.targets:
        image = _distort(image, backdrop, contrast, family.size * scale / unit, rng)
    x, y = (cols / 2 - left) * unit - 0.5, (rows / 2 - top) * unit - 0.5
    growth = scale / family.sizes[i]
    box = (x, y, chip.box.width * growth, chip.box.height * growth, angle)
    return Probe(image, unit, chip.box.label, i < family.targets, family.aspects[i], box)


def _distort(
    image: np.ndarray, backdrop: np.ndarray, contrast: float, size: float, rng: np.random.Generator
) -> np.ndarray:
    """Stand in for the next specimen: a little bent, blurred, unevenly lit, hidden and noisy."""
    rows, cols = image.shape[:2]

    def field(amplitude: float) -> np.ndarray:
        coarse = rng.normal(0, amplitude, (4, 4)).astype(np.float32)
        return cv2.resize(coarse, (cols, rows), interpolation=cv2.INTER_CUBIC)

    y, x = np.mgrid[:rows, :cols].astype(np.float32)
    bend = 0.01 * size
    image = cv2.remap(
        image, x + field(bend), y + field(bend), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.5 + 0.01 * size))
    spot_x, spot_y = np.array([cols, rows]) / 2 + rng.uniform(-0.5, 0.5, 2) * size
    hidden = np.hypot(x - spot_x, y - spot_y) < rng.uniform(0, 0.18) * size
    image[hidden] = backdrop[hidden]
    image += field(0.15 * contrast).reshape(rows, cols, *(1,) * (image.ndim - 2))
    return image + rng.standard_normal(image.shape, np.float32) * np.float32(
        rng.uniform(0, 0.15) * contrast
    )
