"""Keeps each stream's latest frame while somebody is looking, and nothing otherwise."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from streamdet.daemon.publisher import Publisher
from streamdet.processing.settings import SearchSettings
from streamdet.wire.frames import Frame
from streamdet.wire.results import Result

IDLE_S = 5.0  # an open page asks twice a second
# If a frame from every stream would take more than this, only those on a screen keep theirs.
MAX_HELD_BYTES = 2**28
_MAX_LATENCIES = 1000  # between two looks; beyond it, the newest are kept

Key = tuple[str, str]  # input, source


@dataclass(frozen=True, slots=True)
class Snapshot:
    number: int  # rises through the daemon's life; never 0
    unix_s: float
    result: Result
    frame: Frame
    settings: SearchSettings


@dataclass(slots=True)
class View:
    """What is kept of one stream."""

    latest: Snapshot | None = None
    found: Snapshot | None = None  # the latest with a detection, so that a brief one is not missed
    latencies_s: deque[float] = field(default_factory=lambda: deque(maxlen=_MAX_LATENCIES))
    shown_at: float = -math.inf  # when a page last asked for the picture
    drawn: tuple[int, bytes] = (0, b"")  # a snapshot's number and its reply, which pages share
    drawn_at: float = -math.inf


class Watch:
    def __init__(self, publisher: Publisher) -> None:
        self.views: dict[Key, View] = {}
        self._publisher = publisher
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._asked_at: float | None = None

    def renew(self) -> None:
        """Start watching, or go on for another IDLE_S."""
        with self._lock:
            if self._asked_at is None:
                self._publisher.watchers += (self._see,)
            self._asked_at = time.monotonic()

    def lapse(self) -> bool:
        """Leave the frames' path if nobody has asked lately. Returns True if it is off the path."""
        with self._lock:
            if self._asked_at is not None and time.monotonic() - self._asked_at > IDLE_S:
                publisher, self._asked_at = self._publisher, None
                publisher.watchers = tuple(w for w in publisher.watchers if w != self._see)
            if self._asked_at is None:
                self.views.clear()
            return self._asked_at is None

    def _see(self, result: Result, frame: Frame, settings: SearchSettings) -> None:
        key = result["input"], result["source"]
        view = self.views.get(key) or self.views.setdefault(key, View())
        view.latencies_s.append(result["latency_s"])
        affordable = frame.nbytes * len(self.views) <= MAX_HELD_BYTES
        if affordable or time.monotonic() - view.shown_at < IDLE_S:
            view.latest = Snapshot(next(self._numbers), time.time(), result, frame, settings)
            if any(not entry.get("coasting") for entry in result["detections"]):
                view.found = view.latest
        else:
            view.latest = None
