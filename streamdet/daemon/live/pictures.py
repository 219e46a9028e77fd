"""Frames and chips as JPEG files for a browser."""

import math
from typing import Any

import cv2
import numpy as np

from streamdet.drawing.pictures import to_display

FRAME_SIDE = 1280
CHIP_SIDE = 96
_CHIP_MARGIN = 1.15


def jpeg(pixels: np.ndarray, invalid_value: float | None, side: int = FRAME_SIDE) -> bytes:
    """A grey or BGR array of any type, shrunk by a whole factor to at most `side` pixels."""
    # Skipping pixels first bounds the cost; averaging the rest keeps the noise down.
    step = math.ceil(max(pixels.shape[:2]) / (2 * side))
    picture = to_display(pixels[::step, ::step], invalid_value)
    if pixels.ndim == 2:
        picture = cv2.extractChannel(picture, 0)
    rows, cols = picture.shape[:2]
    if max(rows, cols) > side:
        half = math.ceil(cols / 2), math.ceil(rows / 2)
        picture = cv2.resize(picture, half, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def chip(pixels: np.ndarray, found: dict[str, Any]) -> np.ndarray:
    """The part of a frame around one of a result's detections; never empty."""
    width, height = found["width"], found["height"]
    side = math.hypot(width, height) if found["angle"] else _CHIP_MARGIN * max(width, height)

    def span(centre: float, size: int) -> slice:
        first = round(centre + 0.5 - side / 2)
        start = min(max(first, 0), size - 1)
        return slice(start, max(first + round(side), start + 1))

    return pixels[span(found["y"], pixels.shape[0]), span(found["x"], pixels.shape[1])]
