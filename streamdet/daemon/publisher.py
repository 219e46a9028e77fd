"""From finished frames to published results: reorder, track, send and count.

Whichever worker finishes a frame publishes it, under one lock, which saves each frame a hand-over.
The publisher's own thread only looks after the socket, and sends what had to wait for room.
"""

import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from streamdet.daemon.output import OutputLink
from streamdet.daemon.queue import FrameQueue
from streamdet.daemon.streams import Histogram, Job, Stream
from streamdet.detection.detector import STAGES
from streamdet.logs import Throttle
from streamdet.processing.processor import Findings
from streamdet.processing.settings import SearchSettings
from streamdet.wire.frames import BadFrame, Frame
from streamdet.wire.results import Result, ResultFormat, encode_result
from streamdet.workers.protocol import MAX_ATTEMPTS

TICK_S = 0.05
_FIRST_RETRY_S = 0.001
_PATIENCE_S = 1.0  # with a full output, before the log hears of it

# Called on the hot path, under the publisher's lock: keep the references and return. Change
# nothing. `settings.pixels(frame)` gives the picture later, on the watcher's own thread.
Watcher = Callable[[Result, Frame, SearchSettings], None]


class Publisher:
    def __init__(self, queue: FrameQueue, pool_stages: tuple[str, ...] = ()) -> None:
        self.run_id = uuid.uuid4().hex
        self.link: OutputLink | None = None
        self.format: ResultFormat = "msgpack"
        self.watchers: tuple[Watcher, ...] = ()  # replace the tuple to add or remove one
        stages = ("queue", "decode", *STAGES, *pool_stages)
        self.stages = defaultdict(Histogram, {stage: Histogram() for stage in stages})
        self._queue = queue
        self._lock = threading.Lock()
        self._stalled: dict[Stream, None] = {}  # in the order in which they found the output full
        self._throttle = Throttle()
        self._closed = False
        self._found_full = threading.Event()
        self._sent_at = time.monotonic()
        self.thread = threading.Thread(target=self._run, name="publisher", daemon=True)

    def finish(self, job: Job, findings: Findings) -> None:
        """Publish a frame's result, as soon as those before it in its stream are out."""
        with self._lock:
            job.findings = findings
            self._settle(job)

    def fail(self, job: Job, error: Exception) -> None:
        """Drop a frame that raised an exception."""
        if isinstance(error, BadFrame):
            self._drop(job, error.reason, str(error))
        else:
            self._drop(job, "error", repr(error), error)

    def lose(self, job: Job) -> None:
        """Deal with a frame whose worker went away: retry it under `block`, or else drop it."""
        if job.setup.config.overload == "block" and job.attempts < MAX_ATTEMPTS:
            self._queue.retry(job)
        else:
            self._drop(job, "worker_lost", "its worker went away")

    def configure(self, format: ResultFormat, allowed_keys: frozenset[bytes]) -> None:
        with self._lock:
            self.format = format
            if self.link:
                self.link.allow(allowed_keys)

    def _run(self) -> None:
        while not self._closed:
            if self._found_full.wait(TICK_S):
                self._found_full.clear()
                # Soon if the consumer is only slow, and ever less often if it has stopped.
                time.sleep(min(max(time.monotonic() - self._sent_at, _FIRST_RETRY_S), TICK_S))
            self._tend()

    def _tend(self) -> None:
        with self._lock:
            if self._closed or not self.link:
                return
            self.link.tend()
            stalled, self._stalled = self._stalled, {}
            for stream in stalled:
                self._flush(stream)
            if self._stalled and time.monotonic() - self._sent_at > _PATIENCE_S:
                self._throttle.warn("full", lambda: "output: no consumer is taking results")

    @property
    def flushed(self) -> bool:
        """Whether `push` consumers have every result that was sent. Subscribers are owed less."""
        with self._lock:
            return not (self.link and self.link.lossless) or self.link.flushed

    def close(self, linger_s: float) -> tuple[int, int]:
        """Close the socket, and count every frame still held as dropped.

        Returns their number, and at most how many results are on their way to `push` consumers.
        """
        with self._lock:
            self._closed = True
            held = [job for job in self._queue.close() if job.findings is not None or not job.done]
            for job in held:
                job.stream.count_drop("shutdown")
            if not self.link:
                return len(held), 0
            in_transit = self.link.in_transit if self.link.lossless else 0
            self.link.close(linger_s)
            return len(held), in_transit

    def _drop(self, job: Job, reason: str, why: str, error: Exception | None = None) -> None:
        with self._lock:
            if not self._closed:
                job.stream.count_drop(reason)
            self._settle(job)
        job.stream.input.report(job.stream.source, reason, lambda: why, error)

    def _settle(self, job: Job) -> None:
        job.done = True
        job.stream.note_cost(time.monotonic() - job.started_at)
        if not self._closed and job.stream not in self._stalled:
            self._flush(job.stream)

    def _flush(self, stream: Stream) -> None:
        while stream.started and (job := stream.started[0]).done:
            try:
                if job.findings is not None and not self._publish(job, job.findings):
                    self._stalled[stream] = None
                    self._found_full.set()
                    return
            except Exception as error:
                stream.drop("error", repr(error), error)
            self._queue.release(job)

    def _publish(self, job: Job, findings: Findings) -> bool:
        """Returns False if the socket is full, which only `push` ever is."""
        stream = job.stream
        result = job.result = job.result or self._build(job, findings)
        result["result_seq"] = stream.topic.published
        now = time.monotonic()
        result["latency_s"] = now - job.received_at
        if (captured_ns := job.frame.captured_ns) is not None:
            result["age_s"] = (time.time_ns() - captured_ns) / 1e9
        if not (self.link and self.link.send(encode_result(result, self.format))):
            return False
        self._sent_at = now
        stream.topic.published += 1
        stream.last_number = job.number
        self._count(job, findings, result)
        for watcher in self.watchers:
            with suppress(Exception):  # the frame is out and counted, whatever an onlooker does
                watcher(result, job.frame, job.setup.settings)
        return True

    def _build(self, job: Job, findings: Findings) -> Result:
        stream, config = job.stream, job.setup.config
        tracking = config.tracking.settings() if config.tracking else None
        result, _ = stream.results.build(job.frame, job.seq, findings, job.setup.settings, tracking)
        result["run_id"] = self.run_id
        result["dropped_before"] = job.number - stream.last_number - 1
        return result

    def _count(self, job: Job, findings: Findings, result: Result) -> None:
        stream = job.stream
        if findings.flat:
            stream.suspect["flat"] += 1
        elif findings.fingerprint is not None and findings.fingerprint == stream.last_fingerprint:
            stream.suspect["repeated"] += 1
        stream.last_fingerprint = findings.fingerprint
        for found in findings.detections:
            stream.detections[found.label] += 1
        stream.latency.observe(result["latency_s"])
        if result["age_s"] is not None:  # no less than its time here, whatever the sender's clock
            stream.age.observe(max(result["age_s"], result["latency_s"]))
        self.stages["queue"].observe(job.started_at - job.received_at)
        for stage, seconds in findings.timings.items():
            self.stages[stage].observe(seconds)
        stream.input.totals.processed += 1
        stream.processed += 1  # last, so that whoever sees it sees the rest
