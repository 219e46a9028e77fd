"""Whether a stream is well, judged from its counters and by its own pace.

It is taken all the time, off the frames' path, so that a page knows the pace as soon as it opens.
"""

from collections import deque
from typing import Literal

from streamdet.daemon.streams import Stream

Condition = Literal["waiting", "live", "dropping", "stalled", "silent"]

_LEAST_PATIENCE_S = 3.0
_FIRST_PATIENCE_S = 12.0  # until a second message shows the pace
_PERIODS = 3  # missed in a row, which no jitter explains
_DROPPING_S = 1.0


class Pulse:
    def __init__(self, now: float) -> None:
        self.message_at: float | None = None
        self.result_at: float | None = None
        self._moved_at = now  # the last time that no frame was in hand, or one came out
        self._received = self._processed = 0
        self._dropped: dict[str, int] = {}  # as of the latest result
        self._gaps_s: deque[float] = deque(maxlen=8)

    def take(self, stream: Stream, now: float) -> None:
        received, processed = stream.received, stream.processed
        if received != self._received:
            if self.message_at is not None:
                self._gaps_s.append((now - self.message_at) / (received - self._received))
            elif received > 1:
                self._gaps_s.append(0.0)
            self.message_at, self._received = now, received
        if processed != self._processed:
            self.result_at = self._moved_at = now
            self._processed, self._dropped = processed, dict(stream.dropped)
        elif stream.idle:
            self._moved_at = now

    def condition(self, stream: Stream, now: float) -> Condition:
        if self.message_at is None:
            return "waiting"
        work_s = _PERIODS * stream.cost_s
        if now - self._moved_at > max(_LEAST_PATIENCE_S, work_s) and not self.reasons(stream):
            return "stalled"
        if now - self.message_at > self._patience_s:
            return "silent"
        overdue = self.result_at is None or now - self.result_at > max(_DROPPING_S, work_s)
        return "dropping" if overdue and self.reasons(stream) else "live"

    def reasons(self, stream: Stream) -> list[str]:
        """Why frames were dropped since the latest result."""
        return [why for why, count in stream.dropped.items() if count > self._dropped.get(why, 0)]

    @property
    def _patience_s(self) -> float:
        if not self._gaps_s:
            return _FIRST_PATIENCE_S
        # The second longest, so that one outage is not taken for the pace.
        gaps_s = sorted(self._gaps_s)
        return max(_LEAST_PATIENCE_S, _PERIODS * gaps_s[-2 if len(gaps_s) > 2 else -1])
