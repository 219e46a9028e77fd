"""Picture files and pixels. The bytes say what the format is; a file's name is never asked."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import (
    BmpImagePlugin,
    Image,
    Jpeg2KImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
)

from streamdet.errors import InputError
from streamdet.media import jpeg, tiff
from streamdet.media.pixels import (
    MAX_PIXELS,
    DecodedImage,
    check_size,
    exif_orientation,
    to_picture,
)

NPY_SIGNATURE = b"\x93NUMPY"
FORMATS = "PNG, JPEG, BMP, PGM, TIFF, WebP or JPEG 2000"

# Pillow reads the headers alone: it cuts 16-bit colour to 8 bits.
_HEADERS = (
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    PpmImagePlugin.PpmImageFile,
    WebPImagePlugin.WebPImageFile,
    Jpeg2KImagePlugin.Jpeg2KImageFile,
)

# Damage is raised as InputError. The decoders' own lines would repeat for every bad message.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def decode_image(data: bytes | memoryview, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """Decode one picture to (rows, cols), or (rows, cols, 3) in BGR order, at its own depth.

    The size in its header is checked against `max_pixels` before any pixel is decoded.
    """
    with blaming(""):
        return _only(_decode(io.BytesIO(data), max_pixels)).pixels


def read_image(path: str | Path) -> np.ndarray:
    """The pixels of a file that holds one picture, laid out as by `decode_image`."""
    return read_picture(path).pixels


def read_picture(path: str | Path) -> DecodedImage:
    """The pixels and the transparency of a file that holds one picture."""
    with blaming(f"{path}: "):
        return _only(_read(path))


def read_pictures(path: str | Path) -> Iterator[DecodedImage]:
    """Each picture of an image file, a multi-page TIFF or a .npy stack."""
    with blaming(f"{path}: "):
        yield from _read(path)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Turn whatever a decoder raises, which on damaged bytes can be anything, into InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from None
    except FileNotFoundError:
        raise InputError(f"{place}no such file; check the path") from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{place}cannot be read: {reason}") from error


def _only(pictures: Iterator[DecodedImage]) -> DecodedImage:
    first = next(pictures, None)
    if first is None:
        raise InputError("it holds no picture")
    if next(pictures, None) is not None:
        raise InputError("it holds several pictures where one is needed; save each on its own")
    return first


def _read(path: str | Path) -> Iterator[DecodedImage]:
    with open(path, "rb") as file:
        if file.read(len(NPY_SIGNATURE)) == NPY_SIGNATURE:
            yield from _npy_pictures(path)
        else:
            yield from _decode(file, MAX_PIXELS)


def _npy_pictures(path: str | Path) -> Iterator[DecodedImage]:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise InputError(f"it is cut short, or is no plain array of numbers ({error})") from None
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    stack = array[None] if single else array
    if stack.ndim != 3 and not (stack.ndim == 4 and stack.shape[3] in (1, 3, 4)):
        raise InputError(
            f"an array of shape {array.shape} is no picture; "
            "save ([frames,] rows, cols[, 3]), with colour last"
        )
    if len(stack) == 0:
        raise InputError("it holds no picture")
    check_size(stack.shape[1], stack.shape[2], MAX_PIXELS)
    for samples in stack:
        yield to_picture(np.array(samples))


def _decode(file: BinaryIO, max_pixels: int) -> Iterator[DecodedImage]:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if start.startswith(jpeg.SIGNATURE):
        yield jpeg.jpeg_picture(file.read(), max_pixels)
        return
    if start in tiff.SIGNATURES:
        yield from tiff.tiff_pictures(file, max_pixels)
        return
    header = _header(file)
    check_size(header.height, header.width, max_pixels)
    if getattr(header, "is_animated", False):
        raise InputError("it is an animation, not one picture; save it as a video or as frames")
    orientation = exif_orientation(header.info.get("exif", b""))
    file.seek(0)
    data = file.read()
    if header.format == "PNG":  # OpenCV drops the transparency of grey pictures
        yield to_picture(imagecodecs.png_decode(data), rgb=True, orientation=orientation)
        return
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise InputError(f"cannot be read: the {header.format} data is damaged or cut short")
    yield to_picture(samples, orientation=orientation)


def _header(file: BinaryIO) -> Image.Image:
    for reader in _HEADERS:
        file.seek(0)
        with suppress(SyntaxError):  # Pillow's way to say "not my format"
            return reader(file)
    file.seek(0)
    start = file.read(8)
    found = f"it starts with {start!r}" if start else "it is empty"
    raise InputError(f"not a readable picture ({found}); use {FORMATS}")


def encode_image(pixels: np.ndarray) -> tuple[str, bytes]:
    """The suffix and the bytes of a file that `decode_image` gives these very pixels from."""
    if pixels.dtype in (np.uint8, np.uint16):
        return ".png", cv2.imencode(".png", pixels)[1].tobytes()
    colour, file = pixels.ndim == 3, io.BytesIO()
    photometric = "rgb" if colour else "minisblack"
    tifffile.imwrite(file, pixels[..., ::-1] if colour else pixels, photometric=photometric)
    return ".tif", file.getvalue()
