"""JPEG pictures, whole or not at all.

Most decoders paint over missing data, and a frame searched like that loses its targets in silence.
"""

import re
import struct
from dataclasses import dataclass

import av
import imagecodecs
import numpy as np
import simplejpeg

from streamdet.errors import InputError
from streamdet.media.pixels import DecodedImage, check_size, exif_orientation, to_picture

SIGNATURE = b"\xff\xd8\xff"

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAME_STARTS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN_START, _APP1 = 0xDA, 0xE1
_MAX_SEGMENTS = 10_000  # a photograph with a depth map in its metadata has a few hundred
_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_DAMAGE = re.compile(r"Corrupt JPEG data|Premature end|Inconsistent progression")
_STRAY_BYTES = 16  # webcams leave a few before a marker, and libjpeg reads a few ahead


@dataclass(frozen=True, slots=True)
class _Header:
    rows: int
    cols: int
    grey: bool
    exif: bytes


def jpeg_picture(data: bytes, max_pixels: int) -> DecodedImage:
    header = _header(data)
    check_size(header.rows, header.cols, max_pixels)
    orientation = exif_orientation(header.exif)
    try:
        samples = simplejpeg.decode_jpeg(data, "GRAY" if header.grey else "BGR", strict=True)
    except ValueError as objection:
        # Strict decoding also turns down whole pictures: 12-bit ones, and webcams' padded ones.
        if not _is_whole(data, str(objection)):
            raise
        return to_picture(_lenient_samples(data, header), rgb=True, orientation=orientation)
    return to_picture(samples, orientation=orientation)


def _lenient_samples(data: bytes, header: _Header) -> np.ndarray:
    return imagecodecs.jpeg8_decode(data, outcolorspace=None if header.grey else "RGB")


def _is_whole(data: bytes, objection: str) -> bool:
    """libjpeg tells only of its first objection, so one before the end needs a second opinion."""
    surplus = _SURPLUS.search(objection)
    if surplus and surplus[2] == "d9":
        # Data that is left over is either padding, or the sign of a gap further up.
        body = data[: data.rfind(b"\xff\xd9")]
        count, zeros = int(surplus[1]), len(body) - len(body.rstrip(b"\0"))
        return abs(count - zeros) <= _STRAY_BYTES
    if not surplus and _DAMAGE.search(objection):
        return False
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    try:
        return bool(decoder.decode(av.Packet(data)))
    except av.FFmpegError:
        return False


def _header(data: bytes) -> _Header:
    """Pillow would refuse to read this of a 12-bit file, and simplejpeg of a padded one."""
    place, size, exif = 2, None, b""
    for _ in range(_MAX_SEGMENTS):
        segment = _SEGMENT.search(data, place)
        if segment is None or segment[1][0] == _SCAN_START:
            break
        place = segment.start(2) + int.from_bytes(segment[2])
        marker, body = segment[1][0], data[segment.end() : place]
        if marker in _FRAME_STARTS:
            size = size or struct.unpack_from(">xHHB", body)
        elif marker == _APP1 and body.startswith(b"Exif\0\0"):
            exif = exif or body
    if size is None:
        raise InputError("cannot be read: the JPEG header is damaged or cut short")
    return _Header(size[0], size[1], size[2] == 1, exif)
