"""Crops of real pictures as templates, and those pictures under known poses and faults."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data
from scipy import ndimage

from streamdet import Bank, train
from streamdet.labels import Box, Example

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
_PHOTOGRAPHS = "astronaut brick camera chelsea coffee coins grass gravel rocket text"
_SHARED = (
    "parts/leds.png",
    "matching/speed-chip-marking/scene.png",
    "matching/crop-table/scene.png",
    "matching/crop-thin-mask/scene.png",
)
_SETS = ("nwpu-airplane", "bccd", "deeppcb", "hituav")
FAULTS = ("shadow", "ramp", "glare", "cover")


class Crop(NamedTuple):
    picture: np.ndarray
    left: int
    top: int
    width: int
    height: int

    @property
    def pixels(self) -> np.ndarray:
        return self.picture[self.top : self.top + self.height, self.left : self.left + self.width]

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + (self.width - 1) / 2, self.top + (self.height - 1) / 2

    def bank(self, **options) -> Bank:
        box = Box("crop", 0, 0, self.width, self.height)
        return train([Example("crop", self.pixels, (box,))], **options)


def pictures(rng: np.random.Generator, colour: bool = False) -> list[np.ndarray]:
    """Of 640×512 at most: scikit-image's photographs, and the shared data if it is there."""
    found = [getattr(skimage.data, name)() for name in _PHOTOGRAPHS.split()]
    found = [each[..., ::-1] if each.ndim == 3 else np.dstack([each] * 3) for each in found]
    if DATA.is_dir():
        paths = [DATA / name for name in _SHARED]
        paths += [rng.choice(sorted((DATA / name / "images").iterdir())) for name in _SETS]
        found += [cv2.imread(str(path)) for path in paths]
    found = [np.ascontiguousarray(each[:512, :640]) for each in found]
    return found if colour else [cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in found]


def crops(seed: int, count: int, least: int, most: int, colour: bool = False) -> Iterator[Crop]:
    """Textured ones: each half has edges that run more than one way, well above the noise."""
    rng = np.random.default_rng(seed)
    sources = pictures(rng, colour)
    while count:
        picture = sources[rng.integers(len(sources))]
        width, height = np.exp(rng.uniform(np.log(least), np.log(most + 1), 2)).astype(int).tolist()
        if height > picture.shape[0] or width > picture.shape[1]:
            continue
        top, left = rng.integers(np.subtract(picture.shape[:2], (height, width)) + 1).tolist()
        crop = Crop(picture, left, top, width, height)
        grey = np.atleast_3d(crop.pixels).mean(axis=2)
        slopes = np.array(np.gradient(ndimage.gaussian_filter(grey, 1)))
        halves = [h.reshape(2, -1) for axis in (1, 2) for h in np.array_split(slopes, 2, axis)]
        weakest = min(np.linalg.eigvalsh(h @ h.T / h.shape[1])[0] for h in halves)
        if grey.std() > 10 and weakest > 1:
            count -= 1
            yield crop


def posed(
    crop: Crop, rng: np.random.Generator, angle: float, scale: float, fault: str | None = None
) -> tuple[np.ndarray, float, float]:
    """The crop's picture, turned and scaled by cubic splines, and where the crop's centre then is.

    It gets the `fault`, and noise of 1.5 grey levels.
    """
    picture = crop.picture.astype(np.float32)
    if fault:
        _spoil(picture, crop, fault, rng)
    shape = np.maximum(picture.shape[:2], int(scale * np.hypot(crop.width, crop.height)) + 42)
    y, x = (shape - 1) / 2 + rng.uniform(-20, 20, 2)
    cos, sin = np.cos(np.radians(angle)) / scale, np.sin(np.radians(angle)) / scale
    back = np.array([[cos, sin], [-sin, cos]])
    offset = np.array(crop.centre[::-1]) - back @ (y, x)
    planes = [
        ndimage.affine_transform(plane, back, offset, tuple(shape), cval=float(plane.mean()))
        for plane in np.moveaxis(np.atleast_3d(picture), 2, 0)
    ]
    frame = np.dstack(planes).squeeze()
    frame += 1.5 * rng.standard_normal(frame.shape, np.float32)
    return frame.round().clip(0, 255).astype(np.uint8), float(x), float(y)


def _spoil(picture: np.ndarray, crop: Crop, fault: str, rng: np.random.Generator) -> None:
    y, x = np.indices(picture.shape[:2], np.float32)
    x, y = (x - crop.centre[0]) / crop.width, (y - crop.centre[1]) / crop.height
    turn = rng.uniform(0, 2 * np.pi)
    along = x * np.cos(turn) + y * np.sin(turn)
    if fault == "shadow":
        picture[along > 0] *= 0.5
    elif fault == "ramp":
        picture *= np.clip(0.65 + 0.7 * along, 0.2, 1)
    elif fault == "glare":
        across, down = rng.uniform(-0.3, 0.3, 2)
        picture += 200 * np.exp(-((x - across) ** 2 + (y - down) ** 2) / (2 * 0.15**2))
        picture.clip(0, 255, out=picture)
    else:  # a fifth of it, by another part of the picture
        width, height = round(crop.width * 0.2**0.5), round(crop.height * 0.2**0.5)
        top = crop.top + rng.integers(crop.height - height + 1)
        left = crop.left + rng.integers(crop.width - width + 1)
        row, col = rng.integers(np.subtract(picture.shape[:2], (height, width)))
        other = crop.picture[row : row + height, col : col + width]
        picture[top : top + height, left : left + width] = other[::-1]
