"""Holding work that is not on the frames' path to a share of one core."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class CpuBudget:
    """Over time, `share` of a core; `burst_s` of CPU time may be spent at once."""

    def __init__(self, share: float, burst_s: float) -> None:
        self._share, self._burst_s = share, burst_s
        self._rested_at = 0.0  # when the work done so far is paid for

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Charge this thread's CPU time. For one thread at a time."""
        start = time.thread_time()
        try:
            yield
        finally:
            cost_s = time.thread_time() - start
            self._rested_at = max(self._rested_at, time.monotonic()) + cost_s / self._share

    def allows(self, bursts: int = 1) -> bool:
        return self._rested_at - time.monotonic() < bursts * self._burst_s / self._share
