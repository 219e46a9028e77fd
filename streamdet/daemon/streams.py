"""What the daemon remembers about each input, each stream and each frame in its hands.

Every message received on a stream is counted as processed or as dropped, exactly once.
"""

import threading
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

from streamdet.config.schema import InputConfig, LimitsConfig
from streamdet.logs import Throttle
from streamdet.processing.processor import Findings
from streamdet.processing.results import ResultBuilder
from streamdet.processing.settings import SearchSettings
from streamdet.wire.formats import Parser
from streamdet.wire.frames import BadFrame, Frame
from streamdet.wire.results import Result

DROP_REASONS = (
    *("malformed", "too_large", "undecodable", "misfit", "too_many_sources"),
    *("stale", "queue_full", "error", "worker_lost", "shutdown"),
)
SUSPECT_REASONS = ("flat", "repeated")
BUCKETS_S = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# At the limit on sources, one gives up its place once it has been silent for longer than it had
# been sending, or for this long. So a name that comes once is soon gone, and a camera stays.
FORGET_AFTER_S = 60.0


class Histogram:
    """Counts by bucket, for one writer at a time. Far cheaper than prometheus_client's own."""

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS_S) + 1)
        self.total_s = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS_S, seconds)] += 1
        self.total_s += seconds


@dataclass(frozen=True, slots=True)
class Setup:
    """One input under one config. A reload replaces it whole, so no frame sees two."""

    config: InputConfig
    limits: LimitsConfig
    parser: Parser
    settings: SearchSettings
    prepared: Any  # what the worker pool made of the settings


@dataclass(slots=True, weakref_slot=True)
class Topic:
    """Streams of the same name on several inputs share a topic, and so its count of results."""

    published: int = 0


@dataclass(slots=True)
class Totals:
    """An input's counts over the whole run. They outlast its sources, and its own removal."""

    received: int = 0  # the receiver's
    processed: int = 0  # the publisher's, under its lock
    dropped: int = 0  # under `drop_lock`
    drop_lock: threading.Lock = field(default_factory=threading.Lock)
    last_track: int = 0  # the highest id of a forgotten source; one that comes back starts above it


@dataclass(slots=True, eq=False)
class Job:
    """A frame, from its receipt until it is published or dropped."""

    stream: "Stream"
    frame: Frame
    setup: Setup  # the input's latest, as of when a worker took the frame
    number: int  # among the stream's messages, bad ones included
    nbytes: int
    received_at: float  # time.monotonic(), as is `started_at`
    started_at: float = 0.0
    attempts: int = 0
    spare: bool = False  # a spare worker has it
    done: bool = False
    findings: Findings | None = None  # stays None if the frame was dropped
    result: Result | None = None

    @property
    def prepared(self) -> Any:
        return self.setup.prepared

    @property
    def seq(self) -> int:
        return self.number if self.frame.seq is None else self.frame.seq


class Stream:
    """One source on one input."""

    def __init__(self, input: "Input", source: str, topic: Topic) -> None:
        self.input, self.source, self.topic = input, source, topic
        self.dropped = dict.fromkeys(DROP_REASONS, 0)
        # The receiver's.
        self.received = self.missing = self.restarts = 0
        self.last_seq: int | None = None
        self.last_frame_unix_s = 0.0
        self.first_frame_at = self.last_frame_at = 0.0
        # The queue's, under its lock.
        self.waiting: deque[Job] = deque()
        self.started: deque[Job] = deque()  # in order; with a worker, or done and unpublished
        self.waiting_bytes = 0
        self.used_s = 0.0
        self.scheduled = False
        # The publisher's, under its lock.
        self.processed = 0
        self.last_number = -1
        self.last_fingerprint: int | None = None
        self.suspect = dict.fromkeys(SUSPECT_REASONS, 0)
        self.detections: Counter[str] = Counter()
        self.cost_s = self._last_cost_s = 0.0
        self.latency, self.age = Histogram(), Histogram()
        self.results = ResultBuilder(input.name, input.totals.last_track)

    def drop(self, reason: str, why: str, error: BaseException | None = None) -> None:
        """Count a frame as dropped, and say why unless that was said lately."""
        self.count_drop(reason)
        self.input.report(self.source, reason, lambda: why, error)

    def count_drop(self, reason: str) -> None:
        with self.input.totals.drop_lock:
            self.input.totals.dropped += 1
            self.dropped[reason] += 1

    def note_cost(self, seconds: float) -> None:
        """Keep `cost_s` at what a frame usually takes, which one hiccup does not change."""
        self.cost_s, self._last_cost_s = min(seconds, self._last_cost_s or seconds), seconds

    def admit(self, frame: Frame, now: float) -> Job:
        """Count a valid frame as received."""
        if frame.seq is not None and self.last_seq is not None:
            if frame.seq < self.last_seq:
                self.restarts += 1
            elif frame.seq > self.last_seq:
                self.missing += frame.seq - self.last_seq - 1
        self.last_seq = frame.seq
        self.first_frame_at = self.first_frame_at or now
        self.last_frame_unix_s, self.last_frame_at = time.time(), now
        job = Job(self, frame, self.input.setup, self.received, frame.nbytes, now)
        self.input.totals.received += 1
        self.received += 1
        return job

    def refuse(self, reason: str, seq: int | None) -> None:
        """Count a bad message as received and dropped."""
        self.input.totals.received += 1
        self.received += 1
        self.count_drop(reason)
        # It arrived, so it is not missing. But a bad message is not trusted to move `seq` far.
        if self.last_seq is not None and seq == self.last_seq + 1:
            self.last_seq = seq

    @property
    def idle(self) -> bool:
        return not self.waiting and not self.started

    def has_lapsed(self, now: float) -> bool:
        allowed_s = min(self.last_frame_at - self.first_frame_at, FORGET_AFTER_S)
        return self.idle and now - self.last_frame_at >= allowed_s


class Input:
    """An input's streams. Only the receiver's thread adds and removes them."""

    def __init__(
        self, setup: Setup, topics: "WeakValueDictionary[str, Topic]", totals: Totals
    ) -> None:
        self.name: str = setup.config.name
        self.setup, self.totals = setup, totals
        self.streams: dict[str, Stream] = {}
        self.unnamed = Stream(self, "", Topic())  # counts bad messages of no known source
        self.waiting_frames = self.waiting_bytes = 0  # the queue's, under its lock
        self._topics = topics
        self._throttle = Throttle()
        self.update(setup)

    @property
    def expected(self) -> list[str]:
        """The sources that ought to be sending."""
        config = self.setup.config
        return config.sources if config.format in ("streamdet", "imagezmq") else [self.name]

    def update(self, setup: Setup) -> None:
        before = set(self.expected)
        self.setup = setup
        # A source struck off the list has been retired, and must not alert as silent for ever.
        for source in before - set(self.expected):
            stream = self.streams.get(source)
            if stream and stream.idle and time.monotonic() - stream.last_frame_at > 5:
                self.forget(source)
        for source in self.expected:
            if source not in self.streams:
                self._add(source)

    def stream_for(self, source: str, now: float) -> Stream:
        """Raises BadFrame if the source is new and there is no place for it."""
        if stream := self.streams.get(source):
            return stream
        limit = self.setup.limits.max_sources
        if (surplus := len(self.streams) + 1 - limit) > 0:
            expected = set(self.expected)
            lapsed = (n for n, s in self.streams.items() if s.has_lapsed(now) and n not in expected)
            for name in list(islice(lapsed, surplus)):
                self.forget(name)
        if len(self.streams) >= limit:
            why = f"{source!r} would be one source more than limits.max_sources = {limit}"
            raise BadFrame(why, "too_many_sources")
        return self._add(source)

    def forget(self, source: str) -> None:
        stream = self.streams.pop(source)
        self.totals.last_track = max(self.totals.last_track, stream.results.last_track)

    def _add(self, source: str) -> Stream:
        stream = Stream(self, source, self._topics.setdefault(source, Topic()))
        self.streams[source] = stream
        return stream

    def report(
        self, source: str, reason: str, why: Callable[[], str], error: BaseException | None = None
    ) -> None:
        """Log a dropped frame at a limited rate. `why` is called only if a line is written."""
        whose = f", source {source!r}" if source else ""
        self._throttle.warn(
            reason,
            lambda: f"input {self.name!r}{whose}: dropped a frame ({reason}): {why()}",
            error,
            input=self.name,
            source=source,
            reason=reason,
        )
