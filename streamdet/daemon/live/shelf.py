"""The frames behind the recent detections, kept so that they can be opened and downloaded."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from streamdet.daemon.snapshot import Snapshot

MAX_BYTES = 2**28
MAX_FRAMES = 96  # the list's, and those of a few pages that hold theirs
_GRACE_S = 5.0  # between an entry's leaving the list and a page's asking to hold it
HOLD_S = 900.0  # after a page last asked, as when its tab is hidden


@dataclass(slots=True)
class _Kept:
    snapshot: Snapshot
    listed_at: float
    held_at: float = -math.inf


class Shelf:
    """When it is full, frames that no page holds go first, and of those the oldest."""

    def __init__(self) -> None:
        self._kept: dict[int, _Kept] = {}

    def get(self, number: int) -> Snapshot | None:
        kept = self._kept.get(number)
        return kept.snapshot if kept else None

    def add(self, snapshot: Snapshot) -> None:
        self._kept[snapshot.number] = _Kept(snapshot, time.monotonic())
        size = sum(kept.snapshot.frame.nbytes for kept in self._kept.values())
        while size > MAX_BYTES or len(self._kept) > MAX_FRAMES:
            lately = time.monotonic() - _GRACE_S
            first = min(self._kept.values(), key=lambda k: (k.held_at > lately, k.listed_at))
            size -= self._kept.pop(first.snapshot.number).snapshot.frame.nbytes

    def hold(self, numbers: Iterable[int]) -> None:
        for number in self._kept.keys() & numbers:
            self._kept[number].held_at = time.monotonic()

    def relist(self, numbers: Iterable[int]) -> None:
        """Keep these, and let go of those that have been neither listed nor held lately."""
        now = time.monotonic()
        for number in self._kept.keys() & numbers:
            self._kept[number].listed_at = now
        self._kept = {
            number: kept
            for number, kept in self._kept.items()
            if now - kept.listed_at < _GRACE_S or now - kept.held_at < HOLD_S
        }

    def clear(self) -> None:
        self._kept.clear()
