"""Follow the detections of one stream from frame to frame.

Each track is a constant-velocity α–β filter. Time is the frame's `seq`, so velocity stays right
when frames are dropped; confirmation and coasting count only the frames that were looked at.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from streamdet.errors import InputError
from streamdet.results import Detection

MAX_TRACKS = 4096  # when there are more, those missed for longest go first
MAX_GAP_FRAMES = 100  # after losing more than this in a row, no prediction is worth having
MAX_HIDDEN_FRAMES = 30  # how long a track may be behind another object before misses count
_NEIGHBOURS = 8  # detections that one track considers, which keeps the cost near-linear
_MEMORY_HITS = 8  # the filter fits a line to about this many of the latest positions
_OTHER_LABEL_COST = 0.5  # in box sizes: a label may flicker, but an equal one is preferred
# These two keep an object with its own track when a stray peak on it has started another.
_SIZE_COST = 0.5
_YOUTH_COST = 0.5
_OVERLAP = 0.75  # in box sizes: nearer than this, one object can hide another
_DETECTION_KEYS = tuple(field.name for field in fields(Detection))


@dataclass(frozen=True, slots=True)
class TrackSettings:
    """A track gets its id once seen in `confirm_hits` of `confirm_frames` frames in a row.

    It then outlives up to `coast_frames` misses in a row.
    """

    confirm_hits: int = 2
    confirm_frames: int = 3
    coast_frames: int = 5

    def __post_init__(self) -> None:
        if not 1 <= self.confirm_hits <= self.confirm_frames <= 1000:
            raise InputError("tracking needs 1 ≤ confirm_hits ≤ confirm_frames ≤ 1000")
        if self.coast_frames < 0:
            raise InputError("tracking needs coast_frames of 0 or more")


@dataclass(frozen=True, slots=True)
class Tracked:
    """A detection with its track. `detection.track`, `vx` and `vy` are None until confirmed."""

    detection: Detection
    vx: float | None = None  # pixels a frame
    vy: float | None = None
    coasting: bool = False  # missed in this frame: the last detection, at the predicted place

    def as_map(self) -> dict[str, Any]:
        """An entry of a result's `detections`."""
        entry = {key: getattr(self.detection, key) for key in _DETECTION_KEYS}
        return entry | {"vx": self.vx, "vy": self.vy, "coasting": self.coasting}


def _size(found: Detection) -> float:
    return max(found.width, found.height, 1.0)


@dataclass(slots=True)
class _Track:
    last: Detection
    x: float
    y: float
    size: float  # smoothed, so that one odd box does not change what the track accepts
    vx: float = 0.0
    vy: float = 0.0
    id: int | None = None
    hits: int = 1
    history: int = 1  # a bit for each recent frame, the newest lowest; set where it was seen
    misses: int = 0
    unseen_frames: int = 0  # since the last hit, dropped frames included

    @property
    def gate(self) -> float:
        """How far from its prediction the object may be, in box sizes."""
        return min((1.5 if self.hits == 1 else 0.75) * self.unseen_frames**0.25, 3.0)

    def correct(self, found: Detection) -> None:
        # The gains of a least-squares line through the last n positions.
        self.hits += 1
        n = min(self.hits, _MEMORY_HITS)
        alpha, beta = 2 * (2 * n - 1) / (n * (n + 1)), 6 / (n * (n + 1))
        dx, dy = found.x - self.x, found.y - self.y
        self.x += alpha * dx
        self.y += alpha * dy
        self.vx += beta * dx / self.unseen_frames
        self.vy += beta * dy / self.unseen_frames
        self.size += (_size(found) - self.size) / n
        self.last, self.misses, self.unseen_frames = found, 0, 0
        self.history |= 1


class Tracker:
    """The tracks of one stream. Feed it frames in order, from one thread. Ids are never reused."""

    def __init__(self, settings: TrackSettings | None = None) -> None:
        # Imported here: a config without tracking should not pay for scipy.
        from scipy.spatial import KDTree

        self._index = KDTree
        self.settings = settings or TrackSettings()
        self._tracks: list[_Track] = []
        self._seq: int | None = None
        self._last_id = 0

    def update(self, detections: list[Detection], seq: int) -> list[Tracked]:
        """Return every detection, and every coasting track, best first."""
        self._predict(seq)
        owners = self._assign(detections)
        tracked = []
        for index, found in enumerate(detections):
            if track := owners.get(index):
                track.correct(found)
            else:
                track = _Track(found, found.x, found.y, _size(found))
                self._tracks.append(track)
            if track.id is None and track.history.bit_count() >= self.settings.confirm_hits:
                track.id = self._last_id = self._last_id + 1
            if track.id is None:
                tracked.append(Tracked(found))
            else:
                tracked.append(Tracked(replace(found, track=track.id), track.vx, track.vy))
        self._excuse_hidden()
        self._retire()
        for track in self._tracks:
            if track.unseen_frames and track.id is not None:
                predicted = replace(track.last, x=track.x, y=track.y, track=track.id)
                tracked.append(Tracked(predicted, track.vx, track.vy, coasting=True))
        return sorted(tracked, key=lambda entry: -entry.detection.confidence)

    def _predict(self, seq: int) -> None:
        step = 1 if self._seq in (None, seq) else seq - (self._seq or 0)
        self._seq = seq
        if not 0 < step <= MAX_GAP_FRAMES + 1:
            self._tracks = []
        window = (1 << self.settings.confirm_frames) - 1
        for track in self._tracks:
            track.x += track.vx * step
            track.y += track.vy * step
            track.unseen_frames += step
            track.misses += 1
            track.history = (track.history << 1) & window

    def _assign(self, detections: list[Detection]) -> dict[int, _Track]:
        """Pair detections with tracks: confirmed tracks choose first, and the closest pairs."""
        if not detections or not self._tracks:
            return {}
        ranks = list(range(1, min(_NEIGHBOURS, len(detections)) + 1))
        distances, neighbours = self._index([(found.x, found.y) for found in detections]).query(
            [(track.x, track.y) for track in self._tracks], ranks
        )
        distances /= np.array([[track.size] for track in self._tracks])
        gates = np.array([track.gate for track in self._tracks])
        pairs = []
        for t, rank in np.argwhere(distances <= gates[:, None]).tolist():
            track, d = self._tracks[t], int(neighbours[t, rank])
            found = detections[d]
            cost = distances[t, rank] + _OTHER_LABEL_COST * (found.label != track.last.label)
            if found.bank == track.last.bank and cost <= gates[t]:
                cost += _SIZE_COST * abs(1 - _size(found) / track.size)
                cost += _YOUTH_COST / track.hits**0.5
                pairs.append((track.id is None, cost, t, d))
        owners: dict[int, _Track] = {}
        taken = set()
        for *_, t, d in sorted(pairs):
            if t not in taken and d not in owners:
                owners[d] = self._tracks[t]
                taken.add(t)
        return owners

    def _excuse_hidden(self) -> None:
        """Where objects cross, one covers the other and either peak can fail. That is no miss."""
        confirmed = [track for track in self._tracks if track.id is not None]
        missed = [
            track
            for track in confirmed
            if track.hits >= _MEMORY_HITS and 0 < track.unseen_frames <= MAX_HIDDEN_FRAMES
        ]
        if missed and self.settings.coast_frames:
            index = self._index([(track.x, track.y) for track in confirmed])
            distances, _ = index.query([(track.x, track.y) for track in missed], 2)
            for track, to_other in zip(missed, distances[:, 1].tolist(), strict=True):
                track.misses -= to_other < _OVERLAP * track.size

    def _retire(self) -> None:
        coast = self.settings.coast_frames
        alive = [t for t in self._tracks if (t.history if t.id is None else t.misses <= coast)]
        self._tracks = sorted(alive, key=lambda track: track.misses)[:MAX_TRACKS]
