"""Frames that wait to be examined. Adding one never waits for the thread that takes them."""

import threading
from collections.abc import Callable

from streamdet.daemon.snapshot import Key, Snapshot

MAX_FRAMES = 8  # of each stream
MAX_BYTES = 2**27  # of all streams; one frame may be larger


class Backlog:
    """Streams take turns. Within one, frames with more detections go first and are lost last, so
    that an object which passes quickly is not crowded out by a view that never changes.
    """

    def __init__(self, lost: Callable[[Snapshot], None]) -> None:
        self._lost = lost
        self._waiting: dict[Key, list[Snapshot]] = {}  # in turn order; no list is empty
        self._bytes = 0
        self._lock = threading.Lock()

    def add(self, snapshot: Snapshot) -> None:
        with self._lock:
            own = self._waiting.setdefault(snapshot.key, [])
            own.append(snapshot)
            self._bytes += snapshot.frame.nbytes
            if len(own) > MAX_FRAMES:
                self._lost(self._remove(min(own, key=_worth)))
            while self._bytes > max(MAX_BYTES, snapshot.frame.nbytes):
                longest = max(self._waiting.values(), key=len)
                self._lost(self._remove(min(longest, key=_worth)))

    def take(self) -> Snapshot | None:
        with self._lock:
            if (key := next(iter(self._waiting), None)) is None:
                return None
            own = self._waiting[key] = self._waiting.pop(key)
            return self._remove(max(own, key=_worth))

    def _remove(self, snapshot: Snapshot) -> Snapshot:
        own = self._waiting[snapshot.key]
        own.remove(snapshot)
        self._bytes -= snapshot.frame.nbytes
        if not own:
            del self._waiting[snapshot.key]
        return snapshot


def _worth(snapshot: Snapshot) -> int:
    return len(snapshot.result["detections"])
