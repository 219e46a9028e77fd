"""Frames and detections as pictures for people."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from streamdet.drawing.colours import label_colours
from streamdet.drawing.outlines import Outline, corners, draw_outlines
from streamdet.results import Detection

_SAMPLES = 128 * 128  # enough to place the percentiles, at a cost that does not grow with the frame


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


def draw_detections(
    pixels: np.ndarray, detections: Iterable[Detection], labels: Iterable[str] = ()
) -> np.ndarray:
    """Return `to_display(pixels)` with each detection's box, label and confidence drawn on it.

    Given the bank's `labels`, each keeps its colour from one frame to the next.
    """
    picture, detections = to_display(pixels), list(detections)
    size = max(11, max(picture.shape) // 70)
    colours = label_colours([*labels, *sorted(found.label for found in detections)])
    outlines = [
        Outline(corners(found), colours[found.label], max(1, size // 10), _caption(found))
        for found in detections
    ]
    draw_outlines(picture, outlines, size)
    return picture


def _caption(found: Detection) -> str:
    track = "" if found.track is None else f" #{found.track}"
    return f"{found.label}{track} {min(found.confidence, 0.99):.2f}"  # nothing is certain
