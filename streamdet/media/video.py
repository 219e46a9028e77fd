"""Video files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from streamdet.errors import InputError
from streamdet.media.pixels import MAX_PIXELS, check_size

# A playlist under a video's name must not make FFmpeg open another file or an address.
_THIS_FILE_ONLY = {"protocol_whitelist": "none"}
_MATROSKA_SEGMENT = re.compile(rb"\x1a\x45\xdf\xa3.*?\x18\x53\x80\x67\x01(.{7})", re.DOTALL)


def video_frames(path: str | Path) -> Iterator[np.ndarray]:
    """Every frame that can be decoded. If any cannot, InputError follows the last."""
    with open(path, "rb") as file:
        damaged = _promised_bytes(file) > os.fstat(file.fileno()).st_size
        count = 0
        with av.open(file, "r", options=_THIS_FILE_ONLY) as container:
            stream = video_stream(container)
            stream.cctx.thread_type = "AUTO"
            for packet in container.demux(stream):
                try:
                    frames = [] if packet.is_corrupt else stream.decode(packet)
                except av.InvalidDataError:
                    # A capture of a live stream starts with pieces of a frame that came before.
                    damaged |= count > 0
                    continue
                damaged |= packet.is_corrupt
                for frame in frames:
                    count += 1
                    yield frame_pixels(frame)
    if count == 0:
        raise InputError("no frame can be decoded: the video is damaged, or its codec is unknown")
    if damaged:
        raise InputError(f"it is damaged or cut short, and gave {count} frames; copy it again")


def video_stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.cctx is None:
        raise InputError("it holds no video: it is cut short, or its codec is unknown")
    check_size(stream.cctx.height, stream.cctx.width, MAX_PIXELS)
    stream.cctx.options = {"max_pixels": str(MAX_PIXELS)}
    return stream


def frame_pixels(frame: av.VideoFrame) -> np.ndarray:
    """Grey with its own values, or 8-bit BGR, turned upright as a player would."""
    grey = frame.format.name.startswith("gray")
    pixels = frame.to_ndarray() if grey else frame.to_ndarray(format="bgr24")
    # A copy, since the decoder predicts later frames from this memory.
    return np.rot90(pixels, round(frame.rotation / 90)).copy()


def _promised_bytes(file: BinaryIO) -> int:
    """The length that an AVI or Matroska file states, or 0. FFmpeg takes any end for theirs."""
    start = file.read(512)
    file.seek(0)
    # All ones stand for a length that the writer did not know.
    if start.startswith(b"RIFF") and start[4:8] != b"\xff" * 4:
        return 8 + int.from_bytes(start[4:8], "little")
    if (segment := _MATROSKA_SEGMENT.match(start)) and segment[1] != b"\xff" * 7:
        return segment.end() + int.from_bytes(segment[1])
    return 0
