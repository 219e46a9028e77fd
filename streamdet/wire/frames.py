"""A frame as it travels, the limits on it, and the checks that every format shares."""

import math
import re
import reprlib
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from streamdet.errors import InputError

Part = bytes | memoryview

MAX_HEADER_BYTES = 128 * 1024
MAX_META_BYTES = 64 * 1024
MAX_META_DEPTH = 64  # well inside what consumers' msgpack and JSON parsers will nest
MAX_SOURCE_BYTES = 255
# Decoded, one byte of header can become an empty dict and the pointer to it.
_HEADER_GROWTH = 80

_REAL_TYPES = [np.dtype(f"<{code}") for code in "u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split()]  # noqa: SIM905
# A table, because `np.dtype` takes far more than number types and is not safe on a peer's text.
DTYPES = {dtype.name: dtype for dtype in _REAL_TYPES} | {
    f"{order}{dtype.str[1:]}": dtype.newbyteorder(">" if order == ">" else "<")
    for dtype in _REAL_TYPES
    for order in ("<", ">", "|", "")
}
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class BadFrame(InputError):
    """A peer's message that cannot be used. `reason` is the label that it is counted under."""

    def __init__(self, message: str, reason: str = "malformed") -> None:
        super().__init__(message)
        self.reason = reason
        # Set when the header was whole enough to say whose frame this was.
        self.source: str | None = None
        self.seq: int | None = None


@dataclass(frozen=True, slots=True)
class FrameLimits:
    max_pixels: int = 2**26  # 8192 × 8192
    max_frame_bytes: int = 2**29  # as sent, and once decoded


@dataclass(frozen=True, slots=True)
class Frame:
    """A checked message. An encoded picture stays encoded until a worker needs its pixels."""

    source: str
    seq: int | None  # None in formats that have no counter
    payload: np.ndarray | Part  # the pixels, as a view of the message, or an encoded picture
    captured_ns: int | None = None
    meta: Any = None
    header_bytes: int = 0
    bgr: bool = False  # the pixels were read from a picture file, which states its colour order

    @property
    def nbytes(self) -> int:
        """An upper bound on the memory that holding this frame costs."""
        # ZeroMQ keeps an 8 KiB read buffer alive for as long as a small message points into it.
        return memoryview(self.payload).nbytes + _HEADER_GROWTH * self.header_bytes + 8192  # type: ignore[arg-type]


def show(value: Any) -> str:
    """A peer's value, short and escaped, for a message."""
    return reprlib.repr(value)[:100]


def check_size(size: int, limit: int, what: str, unit: str = "bytes") -> None:
    if size > limit:
        raise BadFrame(f"{what} has {size:,} {unit}; the limit is {limit:,}", "too_large")


def check_source(name: Any) -> str:
    if (
        type(name) is not str
        or _NOT_TEXT.search(name)
        or not 0 < len(name.encode()) <= MAX_SOURCE_BYTES
    ):
        raise BadFrame(
            f"a source name is 1 to {MAX_SOURCE_BYTES} bytes of text with no control "
            f"characters, not {show(name)}"
        )
    return name


def check_meta(meta: Any) -> Any:
    """Return `meta` once it is certain that a result can echo it."""
    if meta is None:
        return None
    level = [meta]
    for _ in range(MAX_META_DEPTH + 1):
        nests = [value for value in level if isinstance(value, dict | list | tuple)]
        if not nests:
            break
        level = [v for nest in nests for v in (nest.values() if isinstance(nest, dict) else nest)]
    else:
        raise BadFrame(f"meta is nested more than {MAX_META_DEPTH} deep")
    try:
        size = len(msgpack.packb(meta))
    except (TypeError, ValueError, OverflowError) as error:
        raise BadFrame(f"meta is not a msgpack value: {error}") from error
    check_size(size, MAX_META_BYTES, "meta")
    return meta


def check_layout(dtype: Any, shape: Any) -> np.dtype:
    """Check a stated pixel type and shape, and return the type."""
    if type(dtype) is not str or dtype not in DTYPES:
        raise BadFrame(f"dtype must name a real number type such as 'uint16', not {show(dtype)}")
    if (
        type(shape) not in (list, tuple)
        or len(shape) not in (2, 3)
        or not all(type(n) is int and 0 < n < 2**64 for n in shape)
        or (len(shape) == 3 and shape[2] not in (1, 3, 4))
    ):
        raise BadFrame(f"shape must be [rows, cols] or [rows, cols, 1|3|4], not {show(shape)}")
    return DTYPES[dtype]


def view_pixels(data: Part, dtype: Any, shape: Any, limits: FrameLimits) -> np.ndarray:
    """View `data` as the array that a header describes, copying nothing."""
    kind = check_layout(dtype, shape)
    size = math.prod(shape) * kind.itemsize
    check_size(shape[0] * shape[1], limits.max_pixels, "the frame", "pixels")
    check_size(size, limits.max_frame_bytes, "the frame")
    if len(data) != size:
        raise BadFrame(f"{dtype} {list(shape)} takes {size:,} bytes, but {len(data):,} came")
    return np.ndarray(shape, kind, data)


def check_picture(data: Part, limits: FrameLimits) -> Part:
    check_size(len(data), limits.max_frame_bytes, "the picture")
    return data
