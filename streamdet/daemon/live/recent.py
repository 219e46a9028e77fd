"""The list of recent detections. An object that stays in view keeps one entry."""

import math
from base64 import b64encode
from collections import Counter
from itertools import count
from typing import Any

from streamdet.daemon.live.pictures import CHIP_SIDE, chip, jpeg
from streamdet.daemon.live.watch import Key, Snapshot

MAX_ENTRIES = 24
MAX_FROM_A_FRAME = 8
_SAME_WITHIN_S = 3.0

Entry = dict[str, Any]


class Recent:
    def __init__(self) -> None:
        self.entries: list[Entry] = []  # the latest to appear comes first
        self._ids = count()

    def add(self, snapshot: Snapshot) -> None:
        result, pixels = snapshot.result, snapshot.settings.pixels(snapshot.frame)
        seen = [found for found in result["detections"] if not found.get("coasting")]
        unclaimed = self.entries.copy()
        for found in reversed(seen[:MAX_FROM_A_FRAME]):
            picture = jpeg(chip(pixels, found), snapshot.settings.invalid_value, CHIP_SIDE)
            entry = {
                **{key: found[key] for key in ("label", "confidence", "track", "x", "y")},
                "size": max(found["width"], found["height"]),
                "input": result["input"],
                "source": result["source"],
                "unix_s": snapshot.unix_s,
                "chip": b64encode(picture).decode(),
            }
            if earlier := next((old for old in unclaimed if _same(old, entry)), None):
                unclaimed.remove(earlier)
                earlier.update(entry)
            else:
                self.entries.insert(0, entry | {"id": next(self._ids)})
        while len(self.entries) > MAX_ENTRIES:
            self._evict()

    def _evict(self) -> None:
        # The busiest source gives way, so that it cannot push out a quiet one's only find.
        shares = Counter(map(_stream, self.entries))
        self.entries.remove(min(self.entries, key=lambda e: (-shares[_stream(e)], e["unix_s"])))


def _stream(entry: Entry) -> Key:
    return entry["input"], entry["source"]


def _same(old: Entry, new: Entry) -> bool:
    if _stream(old) != _stream(new):
        return False
    if old["track"] is not None:
        return old["track"] == new["track"]
    return (
        old["label"] == new["label"]
        and new["unix_s"] - old["unix_s"] < _SAME_WITHIN_S
        and math.hypot(new["x"] - old["x"], new["y"] - old["y"]) < new["size"]
    )
