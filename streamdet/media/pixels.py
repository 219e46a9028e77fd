"""The one layout that every decoder's output is brought to."""

import warnings
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from streamdet.errors import InputError

# Above any camera's frame, and below what a small forged file could use to exhaust memory.
MAX_PIXELS = 250_000_000
_SIDEWAYS = (5, 6, 7, 8)

warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF|Truncated File Read", module="PIL")


@dataclass(frozen=True, slots=True)
class DecodedImage:
    pixels: np.ndarray  # (rows, cols), or (rows, cols, 3) in BGR order, at the file's own depth
    alpha: np.ndarray | None = None  # (rows, cols) float32 in [0, 1]; None when opaque
    turned: bool = False  # its orientation tag swapped the stored rows and columns


def check_size(rows: int, cols: int, max_pixels: int) -> None:
    if rows * cols > max_pixels:
        raise InputError(
            f"the picture is {cols}×{rows}, over the limit of {max_pixels:,} pixels; "
            "crop it or scale it down"
        )


def exif_orientation(block: bytes) -> int:
    """A block that cannot be read turns nothing, as in viewers: the pixels are no worse for it."""
    try:
        (tags := Image.Exif()).load(block)
        return int(tags.get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1


def to_picture(samples: np.ndarray, *, rgb: bool = False, orientation: int = 1) -> DecodedImage:
    """Split (rows, cols[, channels]) into upright pixels and alpha. `orientation` is EXIF's."""
    if samples.dtype.kind == "c":
        raise InputError("its pixels are complex numbers; save their magnitude")
    if samples.dtype.kind not in "buif":
        raise InputError(f"it holds {samples.dtype} values, not pixels; save real numbers")
    if samples.size == 0:
        raise InputError(f"the picture is empty: its shape is {samples.shape}")
    if samples.dtype.kind == "b":
        samples = samples.astype(np.uint8) * np.uint8(255)
    samples = _upright(np.atleast_3d(samples), orientation)
    channels = samples.shape[2]
    if channels > 4:
        raise InputError(too_many_bands(channels))
    colour = samples[..., 2::-1] if rgb else samples[..., :3]
    pixels = colour if channels > 2 else samples[..., 0]
    return DecodedImage(
        np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")),
        _opacity(samples[..., -1]) if channels in (2, 4) else None,
        orientation in _SIDEWAYS,
    )


def too_many_bands(count: int) -> str:
    return (
        f"it has {count} bands a pixel, so it is no single grey or colour picture; "
        "save the one band, or the three, to look at"
    )


def _opacity(plane: np.ndarray) -> np.ndarray | None:
    # A constant plane outlines nothing. Many programs leave an unused one at zero.
    if plane.min() == plane.max():
        return None
    return np.clip(plane.astype(np.float32) / np.float32(plane.max()), 0, 1)


def _upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Turn the picture as viewers and labelling tools do, so that their boxes fit it."""
    if orientation in _SIDEWAYS:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
