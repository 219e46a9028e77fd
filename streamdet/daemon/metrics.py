"""The daemon's counts as Prometheus metrics.

The hot path only adds to plain integers. They become metrics here, when somebody asks.
"""

import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import accumulate

import zmq
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from streamdet.daemon.evidence.keeper import EvidenceKeeper, Tally
from streamdet.daemon.http import Request, Response
from streamdet.daemon.links import Link
from streamdet.daemon.output import LOSS_REASONS
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.queue import FrameQueue
from streamdet.daemon.receiver import Receiver
from streamdet.daemon.streams import BUCKETS_S, Histogram, Input
from streamdet.workers.protocol import WorkerPool

_BOUNDS = [*map(floatToGoString, BUCKETS_S), "+Inf"]
Rows = Iterable[tuple[Iterable[str], float]]  # label values, and the number


@dataclass
class Status:
    """What only the daemon as a whole knows."""

    phase: str = "starting"  # then "ready", then "stopping"
    healthy: bool = True
    reloads: int = 0
    failed_reloads: int = 0
    last_reload_successful: bool = True


def _counter(name: str, text: str, labels: str, rows: Rows) -> Metric:
    return _filled(CounterMetricFamily(f"streamdet_{name}", text, labels=labels.split()), rows)


def _gauge(name: str, text: str, labels: str, rows: Rows) -> Metric:
    return _filled(GaugeMetricFamily(f"streamdet_{name}", text, labels=labels.split()), rows)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, rows: Rows) -> Metric:
    for labels, value in rows:
        family.add_metric(list(labels), value)
    return family


def _histogram(name: str, text: str, labels: str, rows: Mapping[tuple, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"streamdet_{name}", text, labels=labels.split())
    for values, histogram in rows.items():
        buckets = list(zip(_BOUNDS, accumulate(histogram.counts.copy()), strict=True))
        family.add_metric(values, buckets, histogram.total_s)
    return family


class Metrics(Collector):
    def __init__(
        self,
        status: Status,
        receiver: Receiver,
        queue: FrameQueue,
        pool: WorkerPool,
        publisher: Publisher,
        evidence: EvidenceKeeper,
    ) -> None:
        self._status, self._receiver, self._queue = status, receiver, queue
        self._pool, self._publisher, self._evidence = pool, publisher, evidence
        self._build = version("streamdet"), platform.python_version(), zmq.zmq_version()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(namespace="streamdet", registry=self.registry)

    def serve(self, request: Request) -> Response:
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return Response(generate_latest(self.registry), content_type=content_type)

    def collect(self) -> Iterator[Metric]:
        inputs = list(self._receiver.inputs.values())
        yield from _frame_metrics(inputs)
        yield from _source_metrics(inputs)
        yield from self._input_metrics(inputs)
        yield from _evidence_metrics(inputs, self._evidence.tallies)
        yield from self._daemon_metrics()

    def _input_metrics(self, inputs: list[Input]) -> Iterator[Metric]:
        links: dict[Input, list[Link]] = {input: [] for input in inputs}
        for link, input in self._receiver.links.values():
            links.get(input, []).append(link)

        def total(attribute: str) -> Rows:
            return [([i.name], sum(getattr(k, attribute) for k in links[i])) for i in inputs]

        yield _gauge("input_peers", "Senders connected.", "input", total("peers"))
        for name, attribute, text in (
            ("disconnects", "disconnects", "Connections to senders that ended."),
            ("handshake_failures", "refusals", "Handshakes failed: wrong key or socket type."),
            ("link_resets", "resets", "Links revived after an oversize message or a refusal."),
        ):
            yield _counter(f"input_{name}", text, "input", total(attribute))
        states = ("received", "processed", "dropped")
        rows = [([i.name, state], getattr(i.totals, state)) for i in inputs for state in states]
        yield _counter("input_frames", "Of all sources, forgotten ones too.", "input state", rows)
        rows = [([input.name], input.waiting_frames) for input in inputs]
        yield _gauge("queue_length", "Frames waiting for a worker.", "input", rows)
        rows = [([input.name], input.waiting_bytes) for input in inputs]
        yield _gauge("queue_bytes", "Memory held by waiting frames.", "input", rows)
        banks = {entry for input in inputs for entry in input.setup.settings.hashes.items()}
        yield _gauge("bank_info", "The banks in use.", "bank hash", [(b, 1) for b in sorted(banks)])

    def _daemon_metrics(self) -> Iterator[Metric]:
        status, link = self._status, self._publisher.link
        stages = {(stage,): found for stage, found in self._publisher.stages.copy().items()}
        yield _histogram("stage_duration_seconds", "A frame's time in each stage.", "stage", stages)
        for name, text, value in (
            ("output_peers", "Consumers connected.", link.peers if link else 0),
            ("frames_in_flight", "Frames taken and not yet published.", self._queue.in_flight),
            ("workers", "Workers running.", self._pool.size),
            ("worker_busy_seconds", "Age of the oldest frame in work.", self._pool.longest_busy_s),
            ("healthy", "1 while /healthz succeeds.", status.healthy),
            ("ready", "1 while /readyz succeeds.", status.phase == "ready"),
            ("config_last_reload_successful", "0 if it failed.", status.last_reload_successful),
        ):
            yield _gauge(name, text, "", [([], value)])
        refusals: Rows = [([], link.refusals if link else 0)]
        yield _counter("output_handshake_failures", "Consumers turned away.", "", refusals)
        lost = [([reason], link.lost[reason] if link else 0) for reason in LOSS_REASONS]
        yield _counter("results_lost", "The most that consumers may have missed.", "reason", lost)
        reloads = [(["success"], status.reloads), (["failure"], status.failed_reloads)]
        yield _counter("config_reloads", "Reloads attempted.", "result", reloads)
        yield _gauge("build_info", "Versions in use.", "version python libzmq", [(self._build, 1)])


def _frame_metrics(inputs: list[Input]) -> Iterator[Metric]:
    rows: Rows
    streams = {
        (input.name, stream.source): stream
        for input in inputs
        for stream in (input.unnamed, *input.streams.copy().values())
    }
    for name, attribute, text in (
        ("frames_received", "received", "Messages read, bad ones included."),
        ("frames_processed", "processed", "Frames whose result was published."),
        ("frames_missing", "missing", "Gaps in seq: frames lost before they arrived."),
        ("sender_restarts", "restarts", "Times that seq went backwards."),
    ):
        rows = [(key, getattr(stream, attribute)) for key, stream in streams.items()]
        yield _counter(name, text, "input source", rows)
    for attribute, text in (
        ("dropped", "Messages that got no result."),
        ("suspect", "Processed frames that were flat, or the same as the one before."),
    ):
        rows = [
            ((*key, reason), count)
            for key, stream in streams.items()
            for reason, count in getattr(stream, attribute).items()
        ]
        yield _counter(f"frames_{attribute}", text, "input source reason", rows)
    zeros = {
        input.name: {label: 0 for b in input.setup.settings.banks.values() for label in b.labels}
        for input in inputs
    }
    rows = [
        ((*key, label), count)
        for key, stream in streams.items()
        for label, count in (zeros[key[0]] | dict(stream.detections)).items()
    ]
    yield _counter("detections", "Objects found.", "input source label", rows)
    latencies = {key: stream.latency for key, stream in streams.items()}
    yield _histogram("frame_latency_seconds", "Receipt to publication.", "input source", latencies)
    ages = {key: stream.age for key, stream in streams.items()}
    yield _histogram("frame_age_seconds", "Capture to publication.", "input source", ages)


def _source_metrics(inputs: list[Input]) -> Iterator[Metric]:
    seen, expected = [], []
    for input in inputs:
        wanted = set(input.expected)
        # An input that has never had a frame stands in for its sources, so that it can alert.
        for stream in list(input.streams.values()) or [input.unnamed]:
            seen.append(((input.name, stream.source), stream.last_frame_unix_s))
            expected.append(((input.name, stream.source), stream.source in wanted))
    text = "When the last valid frame came; 0 if none has."
    yield _gauge("last_frame_timestamp_seconds", text, "input source", seen)
    yield _gauge("source_expected", "1 if the config names the source.", "input source", expected)


def _evidence_metrics(inputs: list[Input], tallies: Mapping[str, Tally]) -> Iterator[Metric]:
    own = {input.name: tallies.get(input.name) or Tally() for input in inputs}
    rows: Rows = [((name, o), n) for name, tally in own.items() for o, n in tally.outcomes.items()]
    yield _counter("evidence_frames", "What became of each processed frame.", "input outcome", rows)
    rows = [([name], tally.evicted) for name, tally in own.items()]
    yield _counter("evidence_evicted", "Pictures deleted to stay within max_bytes.", "input", rows)
    rows = [([name], tally.bytes) for name, tally in own.items()]
    yield _gauge("evidence_bytes", "The size of the evidence folder.", "input", rows)
