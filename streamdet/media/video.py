"""Video files."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Disposition

from streamdet.errors import InputError
from streamdet.media.pixels import MAX_PIXELS, check_size

_OPTIONS = {
    # A playlist under a video's name must not make FFmpeg open another file or an address.
    "protocol_whitelist": "none",
    # A transport stream tells of a gap only if it is longer than this: here, one packet.
    "resync_size": "204",
}
_SURE_SCORE = 25  # FFmpeg takes a format that scores no more than this for a guess
# FFmpeg shows pictures and text art as video too.
_STILL_FORMATS = re.compile(r".*_pipe|image2.*|.*_pix|jpeg_mpf|ico|fits|astc|ktx|tty|x?bin|[ai]df")
# Errors that cost no pixel: in metadata, or about frames from before the place of a trim.
_HARMLESS = re.compile(r"SEI|APP fields|chapter track|timescale|unref short|co located POCs")

logging.getLogger("libav").setLevel(logging.CRITICAL + 1)  # damage is raised as InputError


def holds_video(path: Path) -> bool:
    """Whether FFmpeg is sure, from the content alone, that the file is a video."""
    try:
        # Through its descriptor, the file has no suffix for FFmpeg to go by.
        with (
            open(os.open(path, os.O_RDONLY), "rb") as file,
            av.open(file, "r", options=_OPTIONS) as container,
        ):
            covers = [Disposition.attached_pic in s.disposition for s in container.streams.video]
            return (
                container.probe_score > _SURE_SCORE
                and not _STILL_FORMATS.fullmatch(container.format.name)
                and not all(covers)
            )
    except (OSError, av.FFmpegError):
        return False


def video_frames(path: str | Path) -> Iterator[np.ndarray]:
    """Every frame that can be decoded. If any cannot, InputError follows the last."""
    # Most damage shows only in FFmpeg's log. A capture is a thread's, and must not span a yield.
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        damaged, count, last = _riff_bytes(file) > size, 0, (0, 0)
        with av.logging.Capture() as log:
            container = av.open(file, "r", options=_OPTIONS)
        with container:
            stream, demuxer = video_stream(container), container.format.name
            stream.cctx.thread_count = 1  # the log of other threads cannot be traced to a file
            # Opening reads ahead. What it decodes is decoded again, but nothing is read again.
            damaged |= demuxer != stream.cctx.codec.canonical_name and _complains(log, demuxer)
            for packet, broken in _packets(stream, container):
                frames, flawed = _decoded(stream, packet)
                count += len(frames)
                # A capture of a live stream starts with pieces of a frame that came before.
                damaged |= broken or (flawed and count > 0)
                last = max(last, (packet.pos or 0, packet.size))
                yield from map(frame_pixels, frames)
            damaged |= _ends_midway(demuxer, size, *last)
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
    """Grey with its own values, or 8-bit BGR, turned and mirrored as a player would."""
    grey = frame.format.name.startswith("gray")
    pixels = frame.to_ndarray() if grey else frame.to_ndarray(format="bgr24")
    # `frame.side_data` makes a cycle, which keeps every frame until garbage is collected.
    side_data = SideDataContainer(frame)  # type: ignore[call-arg]
    if (matrix := side_data.get("DISPLAYMATRIX")) is not None:
        # The pixel at (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = memoryview(matrix).cast("i")[:5]
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    # A copy, since the decoder predicts later frames from this memory.
    return pixels.copy()


def _packets(
    stream: av.VideoStream, container: InputContainer
) -> Iterator[tuple[av.Packet[Any], bool]]:
    """Each packet, and whether the demuxer found fault."""
    packet: av.Packet[Any] | None
    packets, broken = container.demux(stream), False
    while True:
        with av.logging.Capture() as log:
            try:
                packet = next(packets, None)
            except av.BlockingIOError:  # FFmpeg's "try again", after it has skipped some bytes
                packets, broken = container.demux(stream), True
                continue
            except av.InvalidDataError:
                packet, broken = av.Packet(), True  # an empty one drains the decoder
        if packet is None:
            return
        yield packet, broken or packet.is_corrupt or _complains(log, container.format.name)


def _decoded(stream: av.VideoStream, packet: av.Packet[Any]) -> tuple[list[av.VideoFrame], bool]:
    """The frames that a packet completes, and whether the decoder found fault."""
    with av.logging.Capture() as log:
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            return [], True
    return frames, any(frame.is_corrupt for frame in frames) or _complains(log, stream.cctx.name)


def _complains(log: list[tuple[int, str, str]], source: str) -> bool:
    return any(name == source and not _HARMLESS.search(text) for _, name, text in log)


def _ends_midway(demuxer: str, size: int, last_start: int, last_size: int) -> bool:
    """Whether a file of fixed-size records ends in a part of one, which FFmpeg drops in silence."""
    if demuxer == "mpegts":  # a capture may also start in a part of one
        return all(size % record and (size - last_start) % record for record in (188, 192, 204))
    return demuxer == "yuv4mpegpipe" and last_start + last_size < size


def _riff_bytes(file: BinaryIO) -> int:
    """The length that an AVI file states, or 0. FFmpeg takes any end for its end."""
    start = file.read(8)
    file.seek(0)
    # All ones stand for a length that the writer did not know.
    stated = start.startswith(b"RIFF") and start[4:] != b"\xff" * 4
    return 8 + int.from_bytes(start[4:], "little") if stated else 0
