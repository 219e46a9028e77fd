"""Play files, recordings and cameras as a live stream."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamdet.client import FramePublisher
from streamdet.media import FileFrame
from streamdet.media.cameras import Capture
from streamdet.offline.reading import Faults, Recorded, file_meta, read_file
from streamdet.wire.frames import BadFrame

FILE_RATE_HZ = 10.0
# A stall is made up for this far at most, so that it is never followed by a flood.
_CATCH_UP_S = 0.05


class Pace:
    """Keeps a rhythm without drift."""

    def __init__(self) -> None:
        self._due: float | None = None

    def wait(self, interval_s: float) -> None:
        """Return `interval_s` after the previous call was due to; the first time, at once."""
        now = time.monotonic()
        self._due = now if self._due is None else max(self._due + interval_s, now - _CATCH_UP_S)
        if self._due > now:
            time.sleep(self._due - now)


def file_items(files: list[Path], faults: Faults, loop: bool) -> Iterator[FileFrame | Recorded]:
    while files:
        readable = []
        for path in files:
            before, items = faults.count, 0
            for item in read_file(path, faults):
                items += 1
                yield item
            if items and faults.count == before:
                readable.append(path)
        files = readable if loop else []


def play(
    items: Iterable[FileFrame | Recorded],
    publisher: FramePublisher,
    rate_hz: float | None,
    faults: Faults,
) -> Iterator[None]:
    """Send each item when it is due, and yield once it is sent.

    With no `rate_hz`, files go at FILE_RATE_HZ and a recording at its own pace. A rate of 0 waits
    for nothing.
    """
    pace, last_ns = Pace(), 0
    for item in items:
        interval_s = 1 / FILE_RATE_HZ
        if isinstance(item, Recorded):
            if item.index:
                interval_s = max(item.message.offset_ns - last_ns, 0) / 1e9
            last_ns = item.message.offset_ns
        pace.wait(interval_s if rate_hz is None else rate_hz and 1 / rate_hz)
        if isinstance(item, Recorded):
            publisher.send_parts(item.message.parts)
        else:
            try:
                publisher.send(item.pixels, meta=file_meta(item))
            except BadFrame as error:
                faults.report(f"{item.name}: {error}", item.path)
                continue
        yield


def forward(
    captures: Iterator[Capture], publisher: FramePublisher, rate_hz: float | None
) -> Iterator[None]:
    """Send a camera's newest frame, at most `rate_hz` times a second, and yield once it is sent."""
    pace = Pace()
    while True:
        # Every wait comes before a frame is taken, so that none ages in our hands.
        pace.wait(1 / rate_hz if rate_hz else 0)
        publisher.wait_for_peer()
        capture = next(captures)
        publisher.send(capture.pixels(), captured_ns=capture.captured_ns)
        yield
