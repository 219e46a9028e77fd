"""The frames that wait for a worker.

What it keeps true:

- An input's waiting frames take at most `limits.queue_bytes`, plus one frame.
- Under `latest`, a frame that has waited for BURST_S gives way to a newer one of its stream. With
  `max_age_s`, every frame waits for that long at most, whether or not there is a newer one.
- Under `block`, nothing is dropped: the receiver asks `has_room` before it reads.
- Streams get equal shares of the workers' time, whatever their frame rates and sizes.
- A frame does not wait for far slower ones: if those hold every worker, it goes to a spare one.
- A stream's frames start in order, and few are started but unpublished at once.
"""

import heapq
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import count

from streamdet.daemon.streams import Input, Job, Stream
from streamdet.daemon.waiting import Waiters

# Under `block` a deeper queue would add only memory, and frames to lose in a crash.
BLOCK_FRAMES = 32
# Frames started but unpublished, for each slot: of one stream, and of all. Results go out in order,
# so this is how far the other workers can run on past a slow frame.
_STREAM_AHEAD, _ALL_AHEAD = 4, 8
BURST_S = 0.1
# Far slower means this many times slower. Waiting for less than _BRIEF_S costs no frame.
_FAR_SLOWER, _BRIEF_S = 4, 0.02


class FrameQueue:
    def __init__(self, slots: int = 1) -> None:
        self.on_room: Callable[[], None] = lambda: None  # called when a full input may go on
        self._slots = slots
        self._lock = threading.Lock()
        self._idle, self._idle_spares = Waiters(self._lock), Waiters(self._lock)
        self._ready: list[tuple[float, int, Stream]] = []  # a heap: least time used first
        self._order = count()
        self._level_s = 0.0  # the time used by the stream served last
        self._retries: deque[Job] = deque()
        self._active: set[Stream] = set()  # those with a frame, waiting or started
        self._paused: set[Input] = set()
        self._started: set[Job] = set()
        self._closed = False

    def resize(self, slots: int) -> None:
        """Say how many frames the workers can hold at once."""
        with self._lock:
            self._slots = max(slots, 1)
            for stream in self._active:
                self._schedule(stream)
            self._idle.notify_all()

    @property
    def empty(self) -> bool:
        return not self._active

    @property
    def in_flight(self) -> int:
        return len(self._started)

    def has_room(self, input: Input) -> bool:
        """Whether to read from `input`. After a False, `on_room` says when to ask again."""
        if input.setup.config.overload != "block":
            return True
        with self._lock:
            if full := self._fill(input) >= 1:
                self._paused.add(input)
            return not full

    def put(self, job: Job) -> None:
        stream, input = job.stream, job.stream.input
        with self._lock:
            if input.setup.config.overload == "latest":
                shed = self._expire(stream, job.received_at)
                while input.waiting_bytes > input.setup.limits.queue_bytes:
                    mine = (other for other in self._active if other.input is input)
                    largest = max(mine, key=lambda other: other.waiting_bytes)
                    shed.append(self._shed(largest, "queue_full"))
            else:
                shed = []
            stream.waiting.append(job)
            self._account(job, +1)
            self._active.add(stream)
            self._schedule(stream)
            self._call_spare(job.received_at)
        _report(shed)

    def take(self, timeout_s: float | None = None, *, spare: bool = False) -> Job | None:
        """The next frame to work on; None if the queue is closed or the time has run out.

        The caller owes the publisher a `finish`, `fail` or `lose` for it.
        """
        shed: list[tuple[Stream, str]] = []
        job = None
        with self._lock:
            while not self._closed and not (job := self._next(shed, spare)):
                if not (self._idle_spares if spare else self._idle).wait(timeout_s):
                    break
        _report(shed)
        return job

    def retry(self, job: Job) -> None:
        """Hand a started frame out again. It keeps its place in its stream's order."""
        with self._lock:
            self._retries.append(job)
            self._idle.notify()

    def release(self, job: Job) -> None:
        """Let go of the oldest started frame of its stream, now published or dropped."""
        stream = job.stream
        with self._lock:
            if len(self._started) >= _ALL_AHEAD * self._slots:
                self._idle.notify()
            stream.started.popleft()
            self._started.remove(job)
            self._schedule(stream)
            self._tidy(stream)

    def expire(self) -> None:
        """Drop what has waited too long, in case no frame comes or goes to prompt it."""
        now = time.monotonic()
        with self._lock:
            shed = [entry for stream in list(self._active) for entry in self._expire(stream, now)]
            self._call_spare(now)
        _report(shed)

    def close(self) -> list[Job]:
        """Send the workers home. Returns the frames that are waiting or started."""
        with self._lock:
            self._closed = True
            self._idle.notify_all()
            self._idle_spares.notify_all()
            held = list(self._started)
            for stream in self._active:
                while stream.waiting:
                    held.append(self._pop(stream))
            return held

    def _next(self, shed: list[tuple[Stream, str]], spare: bool) -> Job | None:
        now = time.monotonic()
        job = self._retries.popleft() if self._retries and not spare else None
        while job is None and (stream := self._next_stream(now, spare)):
            stream.scheduled = False
            shed[1:] = []  # one line in the log will do, however long a worker waits here
            shed += self._expire(stream, now)
            if stream.waiting:
                job = self._pop(stream)
                stream.started.append(job)
                self._started.add(job)
                stream.used_s += stream.cost_s
                self._schedule(stream)
        if job is not None:
            job.setup, job.started_at, job.spare = job.stream.input.setup, now, spare
            job.attempts += 1
            self._call_spare(now)
        return job

    def _next_stream(self, now: float, spare: bool) -> Stream | None:
        if not self._ready or len(self._started) >= _ALL_AHEAD * self._slots:
            return None
        if not spare:
            self._level_s, _, stream = heapq.heappop(self._ready)
            return stream
        if entry := self._first_held_up(now):
            self._ready.remove(entry)
            heapq.heapify(self._ready)
        return entry[2] if entry else None

    def _first_held_up(self, now: float) -> tuple[float, int, Stream] | None:
        """The first stream in line that is kept waiting by far slower frames alone."""
        if not self._ready or len(self._started) < self._slots:
            return None
        running = [job for job in self._started if not job.done]
        if sum(not job.spare for job in running) < self._slots:
            return None
        quickest_s = min(max(job.stream.cost_s, now - job.started_at) for job in running)
        if quickest_s < _BRIEF_S:
            return None
        busy = {job.stream for job in running}
        quick = (e for e in self._ready if _FAR_SLOWER * e[2].cost_s < quickest_s)
        return min((entry for entry in quick if entry[2] not in busy), default=None)

    def _call_spare(self, now: float) -> None:
        if self._first_held_up(now):
            self._idle_spares.notify()

    def _schedule(self, stream: Stream) -> None:
        # The cap on a stream leaves room for the others when one of its frames is stuck.
        has_room = len(stream.started) < _STREAM_AHEAD * self._slots
        if stream.waiting and not stream.scheduled and has_room:
            stream.scheduled = True
            stream.used_s = max(stream.used_s, self._level_s)  # idle time earns no credit
            heapq.heappush(self._ready, (stream.used_s, next(self._order), stream))
            self._idle.notify()

    def _expire(self, stream: Stream, now: float) -> list[tuple[Stream, str]]:
        config = stream.input.setup.config
        shed = []
        if config.overload == "latest":
            kept, limit_s = (0, config.max_age_s) if config.max_age_s else (1, BURST_S)
            while len(stream.waiting) > kept and now - stream.waiting[0].received_at > limit_s:
                shed.append(self._shed(stream, "stale"))
        return shed

    def _shed(self, stream: Stream, reason: str) -> tuple[Stream, str]:
        self._pop(stream)
        stream.count_drop(reason)
        self._tidy(stream)
        return stream, reason

    def _pop(self, stream: Stream) -> Job:
        job = stream.waiting.popleft()
        self._account(job, -1)
        return job

    def _account(self, job: Job, sign: int) -> None:
        input = job.stream.input
        job.stream.waiting_bytes += sign * job.nbytes
        input.waiting_bytes += sign * job.nbytes
        input.waiting_frames += sign
        if input in self._paused and self._fill(input) <= 0.5:
            self._paused.remove(input)
            self.on_room()

    def _fill(self, input: Input) -> float:
        return max(
            input.waiting_frames / max(BLOCK_FRAMES, 4 * self._slots),
            input.waiting_bytes / input.setup.limits.queue_bytes,
        )

    def _tidy(self, stream: Stream) -> None:
        if stream.idle:
            self._active.discard(stream)


def _report(shed: list[tuple[Stream, str]]) -> None:
    """Log outside the lock: standard error may be slow."""
    for stream, reason in shed[-1:]:
        stream.input.report(stream.source, reason, lambda: "frames come faster than results go out")
