"""Feed simulated frames to a daemon, and score what comes back."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields

import numpy as np

from streamdet.client import FramePublisher, ResultSubscriber
from streamdet.evaluation.matching import Outcome, match
from streamdet.results import Detection
from streamdet.simulator import TARGETS, Simulator
from streamdet.wire.results import Result

RATE_HZ = 30
_SHOWN_EVERY_FRAMES = 15
_LAST_RESULT_S = 3  # how long to wait for the frames still in the daemon's hands


@dataclass
class Score:
    sent: int = 0
    targets: int = 0
    hits: int = 0
    false_alarms: int = 0
    latencies_s: list[float] = field(default_factory=list)  # one for each result

    def summary(self) -> str:
        answered = len(self.latencies_s)
        lines = [f"frames        {self.sent:,} sent, {self.sent - answered:,} dropped"]
        if answered:
            median, worst = 1000 * np.percentile(self.latencies_s, [50, 99])
            lines += [
                f"recall        {self.hits / self.targets:.1%} "
                f"({self.hits:,} of {self.targets:,} targets found with the right label)",
                f"false alarms  {self.false_alarms / answered:.3f} a frame "
                f"({self.false_alarms:,} in {answered:,} frames)",
                f"latency       median {median:.1f} ms, 99th percentile {worst:.1f} ms "
                "(from sending a frame to receiving its result)",
            ]
        return "\n".join(lines)


class Session:
    def __init__(self, frames: FramePublisher, results: ResultSubscriber) -> None:
        self.score = Score()
        self._sensor = Simulator()
        self._frames, self._results = frames, results
        self._last_seq = -1
        self._next_shown = 1  # the first frame in which tracks have their ids

    def run(self, seconds: float, stopped: Callable[[], bool]) -> Iterator[str]:
        """Send frames for `seconds`, or with 0 until stopped. Yields lines of live detections."""
        due = time.monotonic()
        end = due + (seconds or np.inf)
        while due < end and not stopped():
            self._frames.send(self._sensor.frame(self.score.sent))
            self.score.sent += 1
            due = max(due + 1 / RATE_HZ, time.monotonic())
            yield from self._receive(due)
            time.sleep(max(due - time.monotonic(), 0))
        yield from self._receive(time.monotonic() + _LAST_RESULT_S)

    def _receive(self, deadline: float) -> Iterator[str]:
        """Take results until the newest frame has its own, or until the deadline."""
        while self._last_seq < self.score.sent - 1:
            result = self._results.receive(max(deadline - time.monotonic(), 0))
            if result is None:
                return
            self.score.latencies_s.append((time.time_ns() - result["captured_ns"]) / 1e9)
            self._last_seq = seq = result["seq"]
            detections = self._judge(result)
            if seq >= self._next_shown:
                self._next_shown = seq + _SHOWN_EVERY_FRAMES
                yield _line(seq, detections)

    def _judge(self, result: Result) -> list[Detection]:
        # A coasting track is a prediction. Counting it would flatter the detector.
        detections = [
            Detection(**{key.name: entry[key.name] for key in fields(Detection)})
            for entry in result["detections"]
            if not entry["coasting"]
        ]
        truth = self._sensor.truth(result["seq"])
        hits = sum(m.outcome is Outcome.HIT for m in match(detections, truth, TARGETS).matches)
        self.score.targets += sum(box.label in TARGETS for box in truth)
        self.score.hits += hits
        self.score.false_alarms += len(detections) - hits
        return detections


def _line(seq: int, detections: list[Detection]) -> str:
    entries = [
        f"{d.label} #{d.track or '?'} ({d.x:3.0f}, {d.y:3.0f})"
        for d in sorted(detections, key=lambda d: d.track or np.inf)
    ]
    return f"frame {seq:<5} {'  '.join(entries) or 'nothing found'}"
