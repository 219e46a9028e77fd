"""From a sensor's frame to float32 pixels that do not depend on its gain or offset."""

import math
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from streamdet.errors import InputError
from streamdet.kernels.jit import kernel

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
    step = int(math.sqrt(frame.shape[0] * frame.shape[1] / _SAMPLES)) | 1  # odd, for colour mosaics
    sample = frame[::step, ::step]
    missing, channels = _missing(sample, invalid_value), math.prod(frame.shape[2:])
    values = (sample if missing is None else sample[~missing]).ravel()
    # For whole numbers of up to 16 bits, the stable sort is a radix sort.
    values = np.sort(values, kind="stable" if frame.itemsize <= 2 else None).astype(np.float64)
    usual = values[values.size // 2 : values.size // 2 + 1]
    fill = _fill_value(values) if frame.itemsize > 2 and values.size else None
    values = values if fill is None else values[values != fill]
    ignored = values.size // channels // 100 * channels  # at each end, for dead and hot pixels
    values = values[ignored : values.size - ignored]
    if not values.size or values[-1] == values[0]:
        return _of_nearly_flat(frame, usual, invalid_value)
    return Exposure(float(values[0]), float((values - values[0]).sum()) / values.size, fill)


def _of_nearly_flat(
    frame: np.ndarray, usual: np.ndarray, invalid_value: float | None
) -> Exposure | None:
    """From a sample of the few pixels that differ from the `usual` value, if there is one."""
    pixels = frame.reshape(*frame.shape[:2], math.prod(frame.shape[2:]))
    odd = np.ones(frame.shape[:2], np.bool_)
    if (missing := _missing(frame, invalid_value)) is not None:
        odd ^= missing
    present = np.count_nonzero(odd)
    if usual.size:
        odd &= (pixels != usual.astype(frame.dtype)).any(axis=2)
    if not (count := int(np.count_nonzero(odd))):
        return None
    rows = np.flatnonzero(odd.any(axis=1))
    rows = rows[:: min(count // _SAMPLES, len(rows) // 64) + 1]
    sample = pixels[rows][odd[rows]].astype(np.float64).ravel()
    values = np.append(sample, usual)
    weights = np.append(np.full(sample.size, count / sample.size), [present - count] * usual.size)
    fill = _fill_value(np.sort(values)) if frame.itemsize > 2 else None
    values, weights = values[values != fill], weights[values != fill]
    spread = float(np.average(values - values.min(), weights=weights))
    return Exposure(float(values.min()), spread, fill) if spread > 0 else None


def _missing(
    frame: np.ndarray, invalid_value: float | None, fill: float | None = None
) -> np.ndarray | None:
    """The pixels with no data, or None if no pixel can lack it.

    A saturated colour may well have `invalid_value` in one channel, so that takes all of them.
    """

    def by_pixel(marks: np.ndarray, merge: np.ufunc) -> np.ndarray:
        return marks if marks.ndim == 2 else reduce(merge, np.moveaxis(marks, 2, 0))

    marks = [] if invalid_value is None else [by_pixel(frame == invalid_value, np.logical_and)]
    if fill is not None:
        marks.append(by_pixel(frame == fill, np.logical_or))
    if frame.dtype.kind == "f":
        marks.append(by_pixel(~np.isfinite(frame), np.logical_or))
    return reduce(np.logical_or, marks) if marks else None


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
    missing = _missing(frame, invalid_value, exposure.fill)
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
    image[missing] = np.nan
    return image, True


@kernel
def _rescale(pixels: np.ndarray, dark: float, gain: float) -> np.ndarray:
    out = np.empty(pixels.size, np.float32)
    for i in range(pixels.size):
        out[i] = (np.float32(pixels[i]) - np.float32(dark)) * np.float32(gain)
    return out
