"""The list of recent detections. An object keeps one entry for as long as it stays in view."""

import math
from base64 import b64encode
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from streamdet.daemon.live.pictures import CHIP_SIDE, MAX_BOXES, close_up
from streamdet.daemon.live.watch import GONE_AFTER_S
from streamdet.daemon.snapshot import Key, Snapshot
from streamdet.drawing.colours import Colour
from streamdet.results import Detection
from streamdet.wire.results import detection_map

MAX_ENTRIES = 24
MAX_FROM_A_FRAME = 8  # chips; the other objects wait for a later look

Entry = dict[str, Any]


@dataclass(slots=True)
class _Object:
    """One that is in view. It is remembered even once its entry has left the list."""

    found: Detection
    id: int
    missed_since: float = math.inf


class Recent:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}  # by id, which rises
        self._objects: dict[Key, list[_Object]] = {}
        self._ids = count()

    @property
    def entries(self) -> list[Entry]:
        """The latest to appear comes first. Each shows its object's most confident frame."""
        return list(reversed(self._entries.values()))

    def add(self, snapshot: Snapshot, colours: Mapping[str, Colour], afresh: bool) -> bool:
        """`afresh` if the view has been empty in between. Returns whether an entry shows it."""
        now, detections = snapshot.unix_s, snapshot.detections[:MAX_BOXES]
        known = [] if afresh else self._objects.get(snapshot.key, [])
        known = [one for one in known if now - one.missed_since < GONE_AFTER_S][-2 * MAX_BOXES :]
        pairs = _pair(detections, [one.found for one in known])
        for one in known:
            one.missed_since = min(one.missed_since, now)
        better = []
        for index, place in pairs.items():
            one = known[place]
            one.found, one.missed_since = detections[index], math.inf
            if entry := self._entries.get(one.id):
                entry["last_unix_s"], entry["track"] = now, one.found.track
                better += [(index, one.id)] * (one.found.confidence > entry["confidence"])
        new = [index for index in range(len(detections)) if index not in pairs][:MAX_FROM_A_FRAME]
        fresh = [(index, next(self._ids)) for index in reversed(new)]
        self._objects[snapshot.key] = known + [_Object(detections[i], id) for i, id in fresh]

        if shown := (fresh + better)[:MAX_FROM_A_FRAME]:
            pixels, invalid_value = snapshot.pixels(), snapshot.settings.invalid_value
            for index, id in shown:
                found = detections[index]
                chip = close_up(pixels, found, colours, invalid_value, CHIP_SIDE)
                self._entries[id] = _entry(snapshot, found, chip) | {"id": id, "index": index}
        while len(self._entries) > MAX_ENTRIES:
            self._evict()
        return bool(shown)

    def keep_only(self, streams: Collection[Key]) -> None:
        """Forget what is in view of any others. Their entries stay."""
        self._objects = {key: own for key, own in self._objects.items() if key in streams}

    def _evict(self) -> None:
        # The busiest source gives way, so that it cannot push out a quiet one's only find.
        entries = self._entries.values()
        shares = Counter(map(_stream, entries))
        del self._entries[min(entries, key=lambda e: (-shares[_stream(e)], e["last_unix_s"]))["id"]]


def _entry(snapshot: Snapshot, found: Detection, chip: bytes) -> Entry:
    return detection_map(found) | {
        "input": snapshot.result["input"],
        "source": snapshot.result["source"],
        "seq": str(snapshot.result["seq"]),
        "frame": snapshot.number,
        "unix_s": snapshot.unix_s,
        "last_unix_s": snapshot.unix_s,
        "chip": b64encode(chip).decode(),
    }


def _stream(entry: Entry) -> Key:
    return entry["input"], entry["source"]


def _pair(new: list[Detection], old: list[Detection]) -> dict[int, int]:
    """Which old one each new one is: by track, or else the nearest first, within its own size."""
    if not (new and old):
        return {}
    (x, y, size, track), (old_x, old_y, _, old_track) = (
        np.array([(d.x, d.y, max(d.width, d.height), d.track or 0) for d in own]).T
        for own in (new, old)
    )
    distances = np.hypot(x[:, None] - old_x, y[:, None] - old_y) / size[:, None]
    distances[np.array([d.label for d in new])[:, None] != [d.label for d in old]] = np.inf
    tracked = (track[:, None] > 0) & (old_track > 0)
    distances[tracked] = np.where(track[:, None] == old_track, -1, np.inf)[tracked]
    near = np.argwhere(distances < 1)
    pairs: dict[int, int] = {}
    taken = set()
    for index, place in near[np.argsort(distances[distances < 1], kind="stable")].tolist():
        if index not in pairs and place not in taken:
            pairs[index] = place
            taken.add(place)
    return pairs
