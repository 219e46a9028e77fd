"""Small test pictures: one chip at a random pose, with clutter wherever it has no pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from streamdet.features.pyramid import Pyramid
from streamdet.training.rigid.backgrounds import MADE_UP, Background
from streamdet.training.rigid.families import Family
from streamdet.training.sampling import spread

_LEAST, _MOST = 40, 700  # samples in a fold
# A fold with few targets uses each up to this many times, to reach this many samples.
_REPEATS, _ENOUGH, _PLENTY = 5, 100, 4
_MOST_VALUES = 2**25  # in all their pixels, past which no more repeats are made


@dataclass(frozen=True, slots=True)
class Sample:
    image: np.ndarray
    unit: int
    label: str
    is_target: bool
    aspect: float
    box: tuple[float, ...]  # x, y, width, height, angle; frame pixels

    @property
    def area_in_boxes(self) -> float:
        area = math.prod(self.image.shape[:2]) * self.unit**2
        return float(np.clip(area / (self.box[2] * self.box[3]), 2.25, 8))

    def pyramid(self) -> Pyramid:
        return Pyramid(self.image, unit=self.unit)


def make_samples(
    family: Family, backgrounds: list[Background], fold: int, turned: bool, plenty: bool = False
) -> list[Sample]:
    """The chips of one fold.

    With `plenty`, a small fold's targets come several times as often, and there are no confusers.
    """
    rng = np.random.default_rng(fold)
    chosen = np.flatnonzero(family.folds == fold)
    targets, confusers = chosen[chosen < family.targets], chosen[chosen >= family.targets]
    if len(targets):
        wanted = min(_REPEATS * len(targets), _ENOUGH) * (_PLENTY if plenty else 1)
        side = 2.2 * family.size * (family.scales[1] if family.scales else 1) / family.unit
        wanted = min(wanted, int(_MOST_VALUES / side**2 / (3 if family.is_colour else 1)))
        count = np.clip(max(len(targets), wanted), _LEAST, _MOST)
        targets = np.resize(spread(targets, _MOST), count)
    clear = [background for background in backgrounds if not background.boxes] or [
        t for t in backgrounds if t.free_area
    ]
    extent = object_extent(family)
    # Those in whole frames are met again among the backgrounds.
    most_confusers = 0 if plenty else _LEAST // 2 if family.by_picture else _MOST // 2
    return [
        _sample(family, int(i), clear[rng.integers(len(clear))], turned, extent, rng)
        for i in (*targets, *spread(confusers, most_confusers))
    ]


def _sample(
    family: Family,
    i: int,
    background: Background,
    turned: bool,
    extent: float,
    rng: np.random.Generator,
) -> Sample:
    chip, unit = family.chips[i], family.unit
    scale = math.exp(rng.uniform(*np.log(family.scales))) if family.scales else 1.0
    angle = rng.uniform(*family.rotations) if turned and family.rotations else 0.0
    sides = (
        (family.height, family.width)
        if not angle
        else (math.hypot(family.height, family.width) * 0.85,) * 2
    )
    margin = 0.6 if turned else 0.25  # the final test also looks for side lobes
    # Whole pixels added on both sides keep the box on the pixel grid. Trimming then moves it to a
    # random place within a coarse cell.
    rows, cols = (
        round(side * scale / unit) + 2 * math.ceil(margin * side * scale / unit + 4)
        for side in sides
    )
    top, left = rng.integers(0, 8, 2).tolist()
    image = chip.posed((rows, cols), unit * family.sizes[i] / scale, angle)[top:, left:].copy()
    if image.ndim == 3 and not family.is_colour:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    elif image.ndim == 2 and family.is_colour:
        image = np.dstack([image] * 3)

    x, y = (cols / 2 - left) * unit - 0.5, (rows / 2 - top) * unit - 0.5
    growth = scale / family.sizes[i]
    box = (x, y, chip.box.width * growth, chip.box.height * growth, angle)

    backdrop = _backdrop(background, image.shape, rng)
    # Made-up clutter has the object's own contrast. Real clutter may have far more, and the screen,
    # whose masks are rough, must be tried on that.
    harshness = 2 ** rng.uniform(0, 1.5) if background.source == MADE_UP else 1
    harsh = backdrop + (harshness - 1) * (backdrop - np.nanmean(image))
    image = np.where(np.isnan(image), harsh, image)
    if background.source != MADE_UP and rng.random() < 0.5:
        radii = _radii(image.shape, [value / unit for value in box[:4]], angle)
        image = _transplant(image, backdrop, np.clip((radii - extent) / 0.3, 0, 1))
    # A frame's exposure follows all that is in it, so features must not lean on a chip's own.
    image *= np.float32(2 ** rng.uniform(-1, 1))
    image = image.astype(np.float32, copy=False)
    return Sample(image, unit, chip.box.label, i < family.targets, family.aspects[i], box)


def _backdrop(
    background: Background, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """A random piece of `background`, clear of its targets if a few tries find one."""
    size = np.array(shape[:2])
    boxes = np.array(background.boxes).reshape(-1, 5) / background.unit
    for _ in range(20):
        start = rng.integers(np.maximum(background.image.shape[:2] - size, 1))
        apart = np.abs(boxes[:, 1::-1] - start - size / 2) - (boxes[:, 3:1:-1] + size) / 2
        if (apart.max(axis=1) > 0).all():
            break
    rows, cols = (first + np.arange(count) for first, count in zip(start, size, strict=True))
    return background.image.take(rows, 0, mode="wrap").take(cols, 1, mode="wrap")


def _radii(shape: tuple[int, ...], box: Sequence[float], angle: float) -> np.ndarray:
    """Each pixel's distance from the box's centre, where the ellipse in the box is at 1."""
    y, x = np.indices(shape[:2], np.float32) - np.array(box[1::-1], np.float32)[:, None, None]
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.hypot((x * cos - y * sin) * 2 / box[2], (x * sin + y * cos) * 2 / box[3])


def object_extent(family: Family) -> float:
    """The radius that holds the object: nine tenths of the edges that neighbouring chips share."""
    step = max(family.size / 32, 1)
    rows, cols = math.ceil(family.height / step), math.ceil(family.width / step)

    def edges(i: int) -> np.ndarray:
        view = family.chips[i].posed((rows, cols), step * family.sizes[i]).reshape(rows, cols, -1)
        slopes = np.nan_to_num(np.gradient(cv2.GaussianBlur(view.mean(axis=2), (0, 0), 1)))
        return slopes / (np.linalg.norm(slopes) or 1)

    pairs = [pair for members in family.classes.values() for pair in pairwise(members)]
    shared = np.zeros((rows, cols))
    for n in spread(np.arange(len(pairs)), 300):
        shared += (edges(pairs[n][0]) * edges(pairs[n][1])).sum(axis=0)
    radii = _radii((rows, cols), ((cols - 1) / 2, (rows - 1) / 2, cols, rows), 0).ravel()
    order = np.argsort(radii, kind="stable")
    held = np.cumsum(shared.ravel()[order])
    return (
        float(np.clip(radii[order][np.argmax(held >= 0.9 * held[-1])], 0.6, 1))
        if held[-1] > 0
        else 1
    )


def _transplant(image: np.ndarray, backdrop: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Put the object on other background.

    Examples of one class often share their background, and settings that lean on it must not win.
    """
    backdrop = np.where(np.isnan(backdrop), image, backdrop)
    if np.isnan(image[outside > 0]).all():
        return image
    levels = [max(float(np.nanmean(part[outside > 0])), 1e-3) for part in (image, backdrop)]
    backdrop *= math.sqrt(levels[0] / levels[1])  # halfway to the brightness of the old background
    return image + (backdrop - image) * outside.reshape(*outside.shape, *(1,) * (image.ndim - 2))
