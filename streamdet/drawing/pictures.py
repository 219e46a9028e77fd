"""Frames and detections as pictures for people."""

import math
import zlib
from collections.abc import Iterable
from typing import Protocol

import cv2
import numpy as np

from streamdet.drawing.lettering import lettering
from streamdet.results import Detection

# BGR. Bright enough to carry black text, and to show on a grey frame.
_COLOURS = (
    (0, 214, 255),
    (255, 200, 80),
    (110, 230, 90),
    (230, 140, 255),
    (60, 150, 255),
    (220, 240, 70),
    (150, 150, 255),
    (255, 170, 180),
)
_SAMPLES = 128 * 128  # enough to place the percentiles, at a cost that does not grow with the frame


class Placed(Protocol):
    """A labelled box or a detection."""

    @property
    def x(self) -> float: ...
    @property
    def y(self) -> float: ...
    @property
    def width(self) -> float: ...
    @property
    def height(self) -> float: ...
    @property
    def angle(self) -> float | None: ...


def to_display(pixels: np.ndarray, invalid_value: float | None = None) -> np.ndarray:
    """Return a new (rows, cols, 3) uint8 BGR picture of any 2-D or colour array.

    8-bit pixels are shown as they are. Others are stretched between their 0.1th and 99.9th
    percentiles, so that a hot pixel does not darken the picture. Pixels that are not finite or
    equal `invalid_value` are left out of the stretch and shown black.
    """
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = _stretch(pixels, invalid_value)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels.copy()


def _stretch(pixels: np.ndarray, invalid_value: float | None) -> np.ndarray:
    valid = np.isfinite(pixels)
    if invalid_value is not None:
        valid &= pixels != invalid_value
    step = math.isqrt(pixels.shape[0] * pixels.shape[1] // _SAMPLES) | 1
    sample = pixels[::step, ::step][valid[::step, ::step]].astype(np.float64)
    low, high = np.percentile(sample, [0.1, 99.9]) if sample.size else (0.0, 0.0)
    if low == high and valid.any():  # flat but for a few pixels, which are then what matters
        low, high = float(pixels[valid].min()), float(pixels[valid].max())
    if low == high:
        return valid * np.uint8(128)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.subtract(pixels, low, dtype=np.result_type(pixels.dtype, np.float32))
        scaled *= 255 / (high - low)
    scaled[~valid] = 0
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def corners(box: Placed) -> np.ndarray:
    """The four (x, y) corners of a box turned counter-clockwise on screen, top left first."""
    turn = math.radians(box.angle or 0)
    across = np.array([math.cos(turn), -math.sin(turn)]) * box.width / 2
    down = np.array([math.sin(turn), math.cos(turn)]) * box.height / 2
    centre = np.array([box.x, box.y])
    return centre + np.array([-across - down, across - down, across + down, down - across])


def draw_outline(
    picture: np.ndarray, points: np.ndarray, colour: tuple[int, int, int], thickness: int = 1
) -> None:
    """Draw a closed outline through sub-pixel (x, y) `points`, in place."""
    sixteenths = np.rint(points * 16).astype(np.int32)
    cv2.polylines(picture, [sixteenths], True, colour, thickness, cv2.LINE_AA, shift=4)


def draw_detections(pixels: np.ndarray, detections: Iterable[Detection]) -> np.ndarray:
    """Return `to_display(pixels)` with each detection's box, label and confidence drawn on it."""
    picture = to_display(pixels)
    size = max(11, max(picture.shape) // 70)
    # Captions go over boxes, and the best detection's goes over the others.
    captions = []
    for found in detections:
        colour = _COLOURS[zlib.crc32(found.label.encode(errors="replace")) % len(_COLOURS)]
        points = corners(found)
        draw_outline(picture, points, colour, max(1, size // 10))
        track = "" if found.track is None else f" #{found.track}"
        captions.append((f"{found.label}{track} {found.confidence:.2f}", points, colour))
    for text, points, colour in reversed(captions):
        ink = lettering(text, size)[: picture.shape[0], : picture.shape[1]]
        rows, cols = ink.shape
        x, y = points[points[:, 1].round(3).argmin()]
        left = int(np.clip(round(x), 0, picture.shape[1] - cols))
        top = int(np.clip(round(y) - rows, 0, picture.shape[0] - rows))
        picture[top : top + rows, left : left + cols] = (1 - ink[..., None] / 255) * colour
    return picture
