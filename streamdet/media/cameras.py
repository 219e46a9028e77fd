"""Cameras on this machine and on the network. A reader always gets the newest frame."""

import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, urlsplit

import av
import cv2
import numpy as np
from av.container import InputContainer

from streamdet.errors import InputError
from streamdet.media.video import frame_pixels, video_stream

_RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # over UDP, one lost packet smears every frame to the next key one
    "allowed_media_types": "video",
    "protocol_whitelist": "tcp,tls,udp,rtp",
    "analyzeduration": "500000",  # µs; by default, frames wait for up to 5 s at each connection
}
_TIMEOUT_S = 10.0
_RETRY_S = (0.5, 5.0)  # at first, and at most
_MAX_BEHIND_S = 3.0
_WAITED_S = 0.005  # a read that took this long found no backlog


@dataclass(frozen=True, slots=True)
class Capture:
    pixels: Callable[[], np.ndarray]  # converts on demand, since many frames are never asked for
    captured_ns: int


def is_address(text: str) -> bool:
    """Whether an argument is a URL, even after `Path` has merged its slashes."""
    return bool(re.match(r"[A-Za-z]{3,8}:/", text))


def local_camera(index: int) -> Generator[Capture, None, None]:
    """Frames from this machine's camera `index`, for as long as they are asked for."""
    return _newest(lambda _: _local_captures(index))


def network_camera(
    url: str, say: Callable[[str], None], password: str | None = None
) -> Generator[Capture, None, None]:
    """Frames from an RTSP camera, which is connected again whenever it is lost.

    No message holds more of `url` than its host and port: some cameras take a password in the path.
    """
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0 and url.count("@") == parts.netloc.count("@")
    except ValueError:
        valid = False
    if not valid or parts.scheme not in ("rtsp", "rtsps"):
        raise InputError(
            "a camera's address is rtsp://[USER:PASSWORD@]HOST[:PORT]/PATH; "
            "in a password, write / as %2F, ? as %3F, # as %23 and @ as %40"
        )
    host = parts.netloc.rpartition("@")[2]
    if password and parts.username and parts.password is None:
        parts = parts._replace(netloc=f"{parts.username}:{quote(password, safe='')}@{host}")
    return _newest(partial(_network_captures, parts.geturl(), f"{parts.scheme}://{host}", say))


def _newest(
    captures: Callable[[threading.Event], Generator[Capture, None, None]],
) -> Generator[Capture, None, None]:
    """Read on a thread into one slot, so that nothing queues behind a slow reader."""
    slot: list[Capture | Exception] = []
    filled, stop = threading.Condition(), threading.Event()

    def put(item: Capture | Exception) -> None:
        with filled:
            slot[:] = [item]
            filled.notify()

    def read() -> None:
        try:
            with closing(captures(stop)) as source:
                for capture in source:
                    if stop.is_set():
                        return
                    put(capture)
        except Exception as error:
            put(error)

    reader = threading.Thread(target=read, name="camera", daemon=True)
    reader.start()
    try:
        while True:
            with filled:
                filled.wait_for(lambda: slot)
                item = slot.pop()
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
        reader.join(1)  # time to sign off; a silent camera is not waited for


def _local_captures(index: int) -> Generator[Capture, None, None]:
    camera = cv2.VideoCapture(index)
    try:
        while (read := camera.read())[0]:
            yield Capture(partial(np.asarray, read[1]), time.time_ns())
    finally:
        camera.release()
    raise InputError(f"camera {index} gives no frames; check that it is plugged in and not in use")


def _network_captures(
    url: str, name: str, say: Callable[[str], None], stop: threading.Event
) -> Generator[Capture, None, None]:
    said, pause_s = "", _RETRY_S[0]
    ever_connected = False

    def tell(state: str) -> None:
        nonlocal said
        if state != said:
            say(f"{name}: {state}")
        said = state

    while True:
        try:
            with av.open(url, "r", "rtsp", _RTSP_OPTIONS, timeout=_TIMEOUT_S) as container:
                for capture in _live_captures(container):
                    tell("receiving frames")
                    ever_connected, pause_s = True, _RETRY_S[0]
                    yield capture
            reason = "the stream ended"
        except InputError as error:
            reason = str(error)
        except av.FFmpegError as error:  # its own text holds the whole address
            # Cameras lock an account after a few wrong passwords.
            if isinstance(error, av.HTTPUnauthorizedError) and not ever_connected:
                raise InputError(f"{name}: it refuses the user name or password") from None
            reason = "no answer" if isinstance(error, av.ExitError) else str(error.strerror)
        tell(f"{reason}; connecting again")
        if stop.wait(pause_s):
            return
        pause_s = min(2 * pause_s, _RETRY_S[1])


def _live_captures(container: InputContainer) -> Iterator[Capture]:
    stream, backlog = video_stream(container), Backlog()
    asked_s = time.monotonic()
    for packet in container.demux(stream):
        now_s = time.monotonic()
        stream_s = None if packet.dts is None else float(packet.dts * packet.time_base)
        behind_s = backlog.behind_s(stream_s, now_s, waited=now_s - asked_s > _WAITED_S)
        if behind_s > _MAX_BEHIND_S:
            raise InputError("decoding cannot keep up, so choose a smaller stream of the camera's")
        captured_ns = time.time_ns() - round(behind_s * 1e9)
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:  # until the next key frame
            frames = []
        for frame in frames:
            if not frame.is_corrupt:
                yield Capture(partial(frame_pixels, frame), captured_ns)
        asked_s = time.monotonic()


class Backlog:
    """How long packets lay in the network's buffers, by the stream's own time stamps.

    A camera's clock is seldom set, so only its pace is used, and only since we were last level.
    """

    def __init__(self) -> None:
        self._offset_s = float("inf")

    def behind_s(self, stream_s: float | None, now_s: float, waited: bool) -> float:
        if stream_s is None:
            return 0.0
        offset_s = now_s - stream_s
        self._offset_s = offset_s if waited else min(self._offset_s, offset_s)
        return offset_s - self._offset_s
