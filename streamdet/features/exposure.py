"""From a sensor's frame to float32 pixels that do not depend on its gain or offset."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple, Self

import cv2
import numpy as np
from pydantic import Field

from streamdet.errors import InputError
from streamdet.features.outliers import ABSURD, foreign_lines, without_far_ends
from streamdet.kernels.jit import kernel
from streamdet.parts import Part

_SAMPLES = 2048
_LIMIT = 1e6  # in spreads; keeps the square of a wild pixel far from float32's range


class Exposure(NamedTuple):
    """A frame's dark level, and the mean height of its pixels above it.

    Both move with what the frame holds. The level and the width of the middle half of its pixels
    hardly do, while objects cover under a quarter of it. The width is 0 if that half is too flat.
    """

    dark: float
    spread: float
    middle: float = 0.0
    width: float = 0.0


class ExposureLimits(Part):
    """In widths, how far the dark level may lie under the middle, and the greatest spread.

    Without them, a frame with more objects than the training frames had would lose its contrast.
    """

    depth: float = Field(default=_LIMIT, ge=0)
    spread: float = Field(default=_LIMIT, gt=0)

    @classmethod
    def of(cls, exposures: Iterable[Exposure]) -> Self:
        ratios = [
            ((e.middle - e.dark) / e.width, e.spread / e.width) if e.width else (_LIMIT, _LIMIT)
            for e in exposures
        ]
        median, high, most = np.percentile(ratios, [50, 90, 100], axis=0, method="higher")
        # A few odd frames teach too little to set the limits. But the more that scenes vary, the
        # less a frame's width says about its gain.
        depth, spread = (np.minimum(2 * high, most) * (high / median) ** 2).tolist()
        return cls(depth=depth, spread=spread)

    def apply(self, exposure: Exposure) -> Exposure:
        dark, spread, middle, width = exposure
        if width:
            dark, spread = max(dark, middle - self.depth * width), min(spread, self.spread * width)
        return Exposure(dark, spread, middle, width)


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
    missing = _either(missing, foreign_lines(sample, missing))
    values = (sample if missing is None else sample[~missing]).ravel()
    # For whole numbers of up to 16 bits, the stable sort is a radix sort.
    values = np.sort(values, kind="stable" if frame.itemsize <= 2 else None).astype(np.float64)
    usual = values[values.size // 2 : values.size // 2 + 1]
    if frame.itemsize > 1:  # in 8 bits, it is often the objects that are clipped
        values = without_far_ends(values, clipped=True)
    ignored = values.size // channels // 100 * channels  # at each end, for dead and hot pixels
    values = values[ignored : values.size - ignored]
    if not values.size or values[-1] == values[0]:
        return _of_nearly_flat(frame, usual, invalid_value)
    dark, quarter = float(values[0]), values.size // 4
    heights = values - dark
    spread = float(heights.sum()) / values.size
    if not values[quarter] < values[2 * quarter] < values[3 * quarter]:
        return Exposure(dark, spread)
    lower, upper = (heights[quarter : 3 * quarter].reshape(2, -1).sum(axis=1) / quarter).tolist()
    return Exposure(dark, spread, dark + (lower + upper) / 2, upper - lower)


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
    kept = np.isin(values, without_far_ends(np.sort(values), clipped=False))
    values, weights = values[kept], weights[kept]
    spread = float(np.average(values - values.min(), weights=weights))
    return Exposure(float(values.min()), spread) if spread > 0 else None


def _by_pixel(marks: np.ndarray, merge: np.ufunc) -> np.ndarray:
    return marks if marks.ndim == 2 else reduce(merge, np.moveaxis(marks, 2, 0))


def _either(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    return other if one is None else one if other is None else one | other


def _missing(frame: np.ndarray, invalid_value: float | None) -> np.ndarray | None:
    """The pixels with no data, or None if no pixel can lack it.

    A saturated colour may well have `invalid_value` in one channel, so that takes all of them.
    """
    marks = None if invalid_value is None else _by_pixel(frame == invalid_value, np.logical_and)
    floats = frame.dtype.kind == "f"
    return _either(marks, _by_pixel(~np.isfinite(frame), np.logical_or) if floats else None)


def _filled(frame: np.ndarray, wild: np.ndarray) -> np.ndarray:
    """Those `wild` pixels that share one value, absurdly far from the others: it means no data."""
    finite = np.isfinite(frame)
    others = frame[finite & ~wild]
    low, high = (float(others.min()), float(others.max())) if others.size else (0, 0)
    values = np.unique(frame[finite & wild]).astype(np.float64)
    fills = [
        side[0]
        for side in (values[values < low], values[values > high])
        if side.size == 1 and abs(side[0] - low) > ABSURD * (high - low) > 0
    ]
    return _by_pixel(np.isin(frame, fills), np.logical_or)


def normalise(
    frame: np.ndarray, exposure: Exposure, colour: bool, invalid_value: float | None = None
) -> tuple[np.ndarray, bool]:
    """Return (frame − dark) / spread, and whether any pixel is missing. Those become NaN.

    The result is grey unless `colour` is asked for and the frame has it.
    """
    missing = _missing(frame, invalid_value)
    if frame.ndim == 3 and not colour and frame.dtype in (np.uint8, np.uint16):
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    if frame.dtype not in (np.uint8, np.uint16):
        # The pedestal comes off at the frame's own precision, before float32 can round it.
        exact = np.result_type(frame.dtype, np.float32)
        with np.errstate(all="ignore"):
            scaled = np.subtract(frame, exposure.dark, dtype=exact, order="C")
            scaled /= exposure.spread
        if (wild := (scaled > ABSURD) | (scaled < -ABSURD)).any():
            missing = _either(missing, _filled(frame, wild))
            np.clip(scaled, -_LIMIT, _LIMIT, out=scaled)
        image = scaled.astype(np.float32, copy=False)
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
