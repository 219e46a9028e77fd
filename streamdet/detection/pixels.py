"""From a sensor's frame to float32 pixels that do not depend on its gain or offset."""

import math
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from streamdet.detection.compiled import kernel
from streamdet.errors import InputError

_SAMPLES = 2048
_ABSURD = 1e5  # times the range of all other pixels: past what float32 features can span
_LIMIT = 1e6  # in spreads; keeps the square of a wild pixel far from float32's range


class Exposure(NamedTuple):
    """A frame's dark level, and the mean height of its pixels above it."""

    dark: float
    spread: float
    fill: float | None = None  # a value that evidently stands for no data


def as_frame(frame: np.ndarray) -> np.ndarray:
    """Return `frame` as (rows, cols) or (rows, cols, 3), or say why it is no picture."""
    if isinstance(frame, np.ma.MaskedArray):
        frame = np.ma.filled(frame.astype(np.float64), np.nan)
    frame = np.asarray(frame)
    if frame.dtype.kind not in "buif":
        raise InputError(f"pixels must be real numbers, not {frame.dtype}")
    if frame.ndim == 3 and frame.shape[2] in (1, 3, 4):
        frame = frame[..., 0] if frame.shape[2] == 1 else frame[..., :3]
    elif frame.ndim != 2:
        raise InputError(
            f"a frame must be (rows, cols) or (rows, cols, 1, 3 or 4 channels), not {frame.shape}"
        )
    return frame.view(np.uint8) if frame.dtype.kind == "b" else frame


def measure_exposure(frame: np.ndarray, invalid_value: float | None = None) -> Exposure | None:
    """None if the frame is flat or has no valid pixel."""
    step = int(math.sqrt(frame.size / _SAMPLES)) | 1  # odd, to meet every colour of a mosaic
    for pixels, trim in ((frame[::step, ::step], 100), (frame, math.inf)):
        if invalid_value is not None:
            pixels = pixels[pixels != invalid_value]
        if pixels.dtype.kind == "f":
            pixels = pixels[np.isfinite(pixels)]
        if not pixels.size or (trim == math.inf and pixels.min() == pixels.max()):
            continue
        values = pixels.astype(np.float64).ravel()
        values.sort()
        fill = _fill_value(values) if frame.itemsize > 2 else None
        values = values if fill is None else values[values != fill]
        ignored = int(values.size / trim)  # at each end, for dead and hot pixels
        values = values[ignored : values.size - ignored]
        if values[-1] > values[0]:
            values -= (dark := values[0])
            return Exposure(float(dark), float(values.sum()) / values.size, fill)
    return None


def _fill_value(ordered: np.ndarray) -> float | None:
    """The highest or lowest value, if it is absurdly far from all the others, as 9.97e36 is."""
    low, high = float(ordered[0]), float(ordered[-1])
    below = float(ordered[max(int(ordered.searchsorted(high)) - 1, 0)])
    above = float(ordered[min(int(ordered.searchsorted(low, "right")), ordered.size - 1)])
    if 0 < (below - low) * _ABSURD < high - below:
        return high
    return low if 0 < (high - above) * _ABSURD < above - low else None


def normalise(
    frame: np.ndarray, exposure: Exposure, colour: bool, invalid_value: float | None = None
) -> tuple[np.ndarray, bool]:
    """Return (frame − dark) / spread, and whether any pixel is missing. Those become NaN.

    The result is grey unless `colour` is asked for and the frame has it.
    """
    marks = [frame == value for value in (invalid_value, exposure.fill) if value is not None]
    if frame.dtype.kind == "f":
        marks.append(~np.isfinite(frame))
    missing = reduce(np.logical_or, marks) if marks else None
    if frame.ndim == 3 and not colour and frame.dtype in (np.uint8, np.uint16):
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    if frame.dtype not in (np.uint8, np.uint16):
        # The pedestal comes off at the frame's own precision, before float32 can round it.
        exact = np.result_type(frame.dtype, np.float32)
        with np.errstate(all="ignore"):
            scaled = np.subtract(frame, exposure.dark, dtype=exact, order="C")
            scaled /= exposure.spread
        image = np.clip(scaled, -_LIMIT, _LIMIT, out=scaled).astype(np.float32, copy=False)
    else:  # what cameras give, so in one pass
        pixels = np.ascontiguousarray(frame).view()
        pixels.flags.writeable = False  # one compiled form serves both kinds of array
        image = _rescale(pixels.ravel(), exposure.dark, 1 / exposure.spread).reshape(frame.shape)
    if image.ndim == 3 and not colour:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if missing is None or not missing.any():
        return image, False
    image[missing.any(axis=2) if missing.ndim == 3 else missing] = np.nan
    return image, True


@kernel
def _rescale(pixels: np.ndarray, dark: float, gain: float) -> np.ndarray:
    out = np.empty(pixels.size, np.float32)
    for i in range(pixels.size):
        out[i] = (np.float32(pixels[i]) - np.float32(dark)) * np.float32(gain)
    return out
