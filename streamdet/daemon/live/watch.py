"""Keeps each stream's latest frame while somebody is looking, and nothing otherwise."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from streamdet.daemon.publisher import Publisher
from streamdet.daemon.snapshot import Key, Snapshot
from streamdet.processing.settings import SearchSettings
from streamdet.wire.frames import Frame
from streamdet.wire.results import Result

IDLE_S = 5.0  # an open page asks twice a second
# If a frame from every stream would take more than this, only those on a screen keep theirs.
MAX_HELD_BYTES = 2**28
_MAX_LATENCIES = 1000  # between two looks; beyond it, the newest are kept
GONE_AFTER_S = 3.0  # unseen for this long, an object that comes back is a new one


@dataclass(frozen=True, slots=True)
class Drawn:
    """A snapshot's reply, which pages share."""

    number: int = 0
    body: bytes = b""
    at: float = -math.inf


@dataclass(slots=True)
class View:
    """What is kept of one stream."""

    latest: Snapshot | None = None
    found: Snapshot | None = None  # the latest with a detection, so that a brief one is not missed
    latencies_s: deque[float] = field(default_factory=lambda: deque(maxlen=_MAX_LATENCIES))
    shown_at: float = -math.inf  # when a page last asked for the picture
    empty_since: float = math.inf  # the first of the latest frames, if they have no detection
    emptied: bool = False  # they had none for GONE_AFTER_S, some time before `found`
    drawn: dict[int, Drawn] = field(default_factory=dict)  # by the picture's greatest side


class Watch:
    def __init__(self, publisher: Publisher) -> None:
        self.views: dict[Key, View] = {}
        self.since_unix_s = 0.0  # when the present watch began
        self.gap_unix_s: float | None = None  # when the one before it ended
        self._publisher = publisher
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._asked_at: float | None = None

    def renew(self) -> None:
        """Start watching, or go on for another IDLE_S."""
        with self._lock:
            if self._asked_at is None:
                self._publisher.watchers += (self._see,)
                self.since_unix_s = time.time()
            self._asked_at = time.monotonic()

    def lapse(self) -> float:
        """Leave the frames' path if nobody has asked lately. Returns the seconds spent off it."""
        with self._lock:
            if self._asked_at is not None and time.monotonic() - self._asked_at > IDLE_S:
                publisher, self._asked_at, self.gap_unix_s = self._publisher, None, time.time()
                publisher.watchers = tuple(w for w in publisher.watchers if w != self._see)
            if self._asked_at is not None or self.gap_unix_s is None:
                return 0.0
            self.views.clear()
            return time.time() - self.gap_unix_s

    def _see(self, result: Result, frame: Frame, settings: SearchSettings) -> None:
        key = result["input"], result["source"]
        view = self.views.get(key) or self.views.setdefault(key, View())
        view.latencies_s.append(result["latency_s"])
        affordable = frame.nbytes * len(self.views) <= MAX_HELD_BYTES
        if affordable or time.monotonic() - view.shown_at < IDLE_S:
            now = time.time()
            view.latest = Snapshot(next(self._numbers), now, result, frame, settings)
            if any(not entry.get("coasting") for entry in result["detections"]):
                view.emptied |= now - view.empty_since > GONE_AFTER_S
                view.found, view.empty_since = view.latest, math.inf
            else:
                view.empty_since = min(view.empty_since, now)
        else:
            view.latest = None
