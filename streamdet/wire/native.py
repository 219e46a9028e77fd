"""The `streamdet` format: a topic, a msgpack header and the pixels."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np

from streamdet.wire.frames import (
    MAX_HEADER_BYTES,
    BadFrame,
    Frame,
    FrameLimits,
    Part,
    check_layout,
    check_meta,
    check_picture,
    check_size,
    check_source,
    show,
    view_pixels,
)

VERSION = 1
PICTURE_ENCODINGS = ("jpeg", "png")
UNPACK_ERRORS = (ValueError, TypeError, OverflowError, msgpack.UnpackException)


def frame_topic(source: str) -> bytes:
    return f"frames/{source}/".encode()


def encode_frame(
    payload: np.ndarray | bytes,
    source: str,
    seq: int,
    *,
    encoding: str = "raw",
    captured_ns: int | None = None,
    meta: Any = None,
) -> list[Part]:
    """The three parts for an array or, with `encoding`, for the bytes of a JPEG or PNG file."""
    header: dict[str, Any] = {"v": VERSION, "source": check_source(source), "seq": int(seq)}
    if _check_encoding(encoding) == "raw":
        pixels = np.asarray(payload)
        name = _type_name(pixels.dtype)
        dtype = check_layout(name, pixels.shape)
        header |= {"dtype": name, "shape": pixels.shape}
        data: Part = np.ascontiguousarray(pixels, dtype).data.cast("B")
    else:
        header["encoding"] = encoding
        data = bytes(payload)
    if captured_ns is not None:
        header["captured_ns"] = int(captured_ns)
    if meta is not None:
        header["meta"] = check_meta(meta)
    return [frame_topic(source), msgpack.packb(header), data]


def decode_frame(parts: Sequence[Part], limits: FrameLimits = FrameLimits()) -> Frame:  # noqa: B008
    """Check a message and view its pixels in place. Raises BadFrame."""
    if len(parts) != 3:
        raise BadFrame(f"expected 3 parts (topic, header, pixels), got {len(parts)}")
    header = unpack_header(parts[1])
    version, seq = header.get("v"), header.get("seq")
    if type(version) is not int or version != VERSION:
        raise BadFrame(f"v must be {VERSION}, not {show(version)}")
    source = check_source(header.get("source"))
    if type(seq) is not int or seq < 0:
        raise BadFrame(f"seq must be an unsigned integer, not {show(seq)}")
    try:
        captured_ns = header.get("captured_ns")
        if captured_ns is not None and type(captured_ns) is not int:
            raise BadFrame(f"captured_ns must be an integer, not {show(captured_ns)}")
        payload = (
            view_pixels(parts[2], header.get("dtype"), header.get("shape"), limits)
            if _check_encoding(header.get("encoding", "raw")) == "raw"
            else check_picture(parts[2], limits)
        )
        meta = check_meta(header.get("meta"))
    except BadFrame as error:
        error.source, error.seq = source, seq
        raise
    return Frame(source, seq, payload, captured_ns, meta, len(parts[1]))


def unpack_header(data: Part) -> dict[Any, Any]:
    check_size(len(data), MAX_HEADER_BYTES, "the header")
    try:
        if len(data) > 512:
            # Unpacking allocates each array at its claimed length. Skipping allocates nothing,
            # and fails unless the claims are true.
            unpacker = msgpack.Unpacker()
            unpacker.feed(data)
            unpacker.skip()
        header = msgpack.unpackb(data, strict_map_key=False)
    except UNPACK_ERRORS as error:
        raise BadFrame(f"the header is not valid msgpack ({type(error).__name__})") from error
    if type(header) is not dict:
        raise BadFrame(f"the header must be a map, not {show(header)}")
    return header


@lru_cache(64)
def _type_name(dtype: np.dtype) -> str:
    return dtype.name  # which numpy works out anew, in Python, each time


def _check_encoding(encoding: Any) -> str:
    if encoding != "raw" and encoding not in PICTURE_ENCODINGS:
        raise BadFrame(f"encoding must be 'raw', 'jpeg' or 'png', not {show(encoding)}")
    return encoding
