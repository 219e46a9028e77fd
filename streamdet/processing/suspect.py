"""The signs of a blind camera: a frame with no picture in it, or the same frame again."""

import math

import numpy as np
import xxhash

# A capped lens still gives a few levels of noise. Floats have no such unit, so they must be equal.
FLAT_LEVELS = 4


def is_flat(pixels: np.ndarray, invalid_value: float | None = None) -> bool:
    """Whether each channel's valid pixels are all much the same."""
    spread = 0 if pixels.dtype.kind == "f" else FLAT_LEVELS
    if invalid_value is None:  # two dozen pixels settle most frames, and need no reduction
        row = pixels[len(pixels) // 2, :: pixels.shape[1] // 24 + 1]
        few = (row if row.ndim == 1 else row[:, 0]).tolist()
        if spread < max(few) - min(few) < math.inf:
            return False
    for view in (pixels[::16, ::16], pixels):  # the sample settles nearly every other
        for plane in [view] if view.ndim == 2 else view.transpose(2, 0, 1):
            values = plane[np.isfinite(plane)] if plane.dtype.kind == "f" else plane
            if invalid_value is not None:
                values = values[values != invalid_value]
            if values.size and float(values.max()) - float(values.min()) > spread:
                return False
    return True


def fingerprint(pixels: np.ndarray) -> int:
    """A checksum of every byte of a contiguous frame, at the speed of memory."""
    return xxhash.xxh3_64_intdigest(pixels.data)
