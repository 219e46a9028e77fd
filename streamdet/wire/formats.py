"""Every format that an input can speak, and a guess at which one a stray message is in."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Literal

import msgpack

from streamdet.wire.frames import (
    MAX_HEADER_BYTES,
    BadFrame,
    Frame,
    FrameLimits,
    Part,
    check_meta,
    check_picture,
    check_size,
    check_source,
    show,
    view_pixels,
)
from streamdet.wire.native import UNPACK_ERRORS, decode_frame

Format = Literal["streamdet", "imagezmq", "msgpack-numpy", "image", "raw"]

# JPEG, PNG, TIFF and BigTIFF in both byte orders, BMP, WebP, PGM and PPM.
_PICTURE_STARTS = (
    *(b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    *(b"BM", b"RIFF", b"P5", b"P6"),
)
# The longest msgpack-numpy container, and the most of them. The pixels are one string, so this
# limits only what comes with them.
_MAX_ENTRIES = 1024
_MAX_CONTAINERS = 256


@dataclass(frozen=True, slots=True)
class Parser:
    """Turns the messages of one input into frames."""

    format: Format = "streamdet"
    source: str = "camera"  # for formats whose messages name none
    limits: FrameLimits = field(default_factory=FrameLimits)
    dtype: str | None = None  # of the `raw` format, as is `shape`
    shape: Sequence[int] | None = None

    def parse(self, parts: Sequence[Part]) -> Frame:
        """Raises BadFrame, and nothing else, whatever the bytes are."""
        if self.format == "streamdet":
            return decode_frame(parts, self.limits)
        if self.format == "imagezmq":
            return self._imagezmq(*_after_topic(parts, "a JSON header", "the pixels"))
        (data,) = _after_topic(parts, "the frame")
        if self.format == "msgpack-numpy":
            return self._msgpack_numpy(data)
        if self.format == "image":
            return Frame(self.source, None, self._picture(data))
        return Frame(self.source, None, view_pixels(data, self.dtype, self.shape, self.limits))

    def looks_like(self, parts: Sequence[Part]) -> str:
        """Describe a message that `parse` refused, naming another format if one fits it."""
        others: tuple[Format, ...] = ("streamdet", "imagezmq", "msgpack-numpy", "image")
        for other in others:
            with suppress(BadFrame):
                replace(self, format=other).parse(parts)
                return f'it looks like format = "{other}"'
        sizes = ", ".join(f"{len(part):,}" for part in parts[:5])
        start = bytes(parts[-1][:12]) if parts else b""
        text = f"it has {len(parts)} part(s) of {sizes} bytes, the last starting {start!r}"
        if start[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
            return f"{text}; it looks like a pickle (send_pyobj), which is never loaded"
        if start.startswith((b"/9j/", b"iVBORw0K")):
            return f"{text}; it looks like a picture in base64: send its plain bytes"
        if len(parts) == 1 and len(parts[0]) >= 1024 and self.format != "raw":
            return f'{text}; bare pixels need format = "raw", with shape and dtype'
        return text

    def _picture(self, data: Part) -> Part:
        if not bytes(data[:4]).startswith(_PICTURE_STARTS):
            raise BadFrame("the data is not a JPEG, PNG, TIFF, BMP, WebP or PNM picture")
        return check_picture(data, self.limits)

    def _imagezmq(self, text: Part, data: Part) -> Frame:
        check_size(len(text), MAX_HEADER_BYTES, "the header")
        try:
            header = json.loads(bytes(text))
        except (ValueError, RecursionError) as error:
            raise BadFrame(f"the header is not valid JSON ({type(error).__name__})") from error
        if type(header) is not dict:
            raise BadFrame(f"the header must be a JSON object, not {show(header)}")
        # `msg` is usually the sender's name, but imagezmq lets it be any JSON value.
        msg = header.get("msg")
        named = isinstance(msg, str)
        source = check_source(msg) if named and msg else self.source
        try:
            payload = (
                view_pixels(data, header.get("dtype"), header.get("shape"), self.limits)
                if "dtype" in header or "shape" in header
                else self._picture(data)
            )
            return Frame(source, None, payload, None, None if named else check_meta(msg), len(text))
        except BadFrame as error:
            error.source = source
            raise

    def _msgpack_numpy(self, data: Part) -> Frame:
        """Read an array, or a map with one frame among its values. The rest becomes `meta`."""
        check_size(len(data), self.limits.max_frame_bytes + MAX_HEADER_BYTES, "the message")
        array, rest = _unpack_bounded(data), None
        if type(array) is dict and not _is_array(array):
            keys = [key for key, value in array.items() if _is_array(value)]
            if len(keys) == 1:
                rest, array = array, array.pop(keys[0])
        if not _is_array(array) or type(array.get(b"data")) is not bytes:
            raise BadFrame("expected a 2-D or 3-D msgpack-numpy array, or a map with exactly one")
        if array.get(b"kind"):
            raise BadFrame("arrays of objects or records are not frames")
        pixels = view_pixels(array[b"data"], array.get(b"type"), array.get(b"shape"), self.limits)
        header_bytes = len(data) - pixels.nbytes
        check_size(header_bytes, MAX_HEADER_BYTES, "what comes with the pixels")
        return Frame(self.source, None, pixels, None, check_meta(rest or None), header_bytes)


def _after_topic(parts: Sequence[Part], *names: str) -> Sequence[Part]:
    if len(parts) - len(names) not in (0, 1):
        wanted = " and ".join(names)
        raise BadFrame(f"expected {wanted}, after an optional topic; got {len(parts)} part(s)")
    return parts[-len(names) :]


def _is_array(value: Any) -> bool:
    """Whether `value` is an array of two or more axes."""
    if type(value) is not dict or value.get(b"nd") is not True:
        return False
    return type(value.get(b"shape")) is list and len(value[b"shape"]) > 1


def _unpack_bounded(data: Part) -> Any:
    containers = count(1)

    def counted(container: Any) -> Any:
        if next(containers) > _MAX_CONTAINERS:
            raise ValueError("too many containers")
        return container

    try:
        return msgpack.unpackb(
            data,
            object_hook=counted,
            list_hook=counted,
            max_array_len=_MAX_ENTRIES,
            max_map_len=_MAX_ENTRIES,
            max_str_len=MAX_HEADER_BYTES,
        )
    except UNPACK_ERRORS as error:
        cause = str(error)[:80] or type(error).__name__
        raise BadFrame(f"the message is not valid msgpack ({cause})") from error
