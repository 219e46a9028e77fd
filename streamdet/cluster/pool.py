"""The daemon's worker pool, on Ray."""

import threading
import time
from collections.abc import Mapping
from functools import partial

from streamdet.cluster.crew import DEPTH, Crew, Plan
from streamdet.cluster.messages import pack_frame, unpack_outcome
from streamdet.daemon.processing import Recipe
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.queue import FrameQueue
from streamdet.daemon.streams import Histogram, Job

_TURN_S = 0.05


class RayPool:
    """A `WorkerPool`. One thread hands frames out; Ray's own thread brings the outcomes back."""

    def __init__(self, address: str, workers: int | None) -> None:
        self._crew = Crew(address, workers)
        self._opened = False
        self._thread: threading.Thread | None = None

    def prepare(self, recipes: Mapping[str, Recipe]) -> dict[str, Plan]:
        if not self._opened:
            # Not on the main thread, where Ray would take over SIGTERM.
            self._crew.open()
            self._opened = True
        return dict(zip(recipes, self._crew.load(recipes.values()), strict=True))

    def start(self, queue: FrameQueue, publisher: Publisher) -> None:
        publisher.stages["transit"] = Histogram()
        thread = threading.Thread(
            target=self._dispatch, args=(queue, publisher), name="dispatcher", daemon=True
        )
        thread.start()
        self._thread = thread

    def _dispatch(self, queue: FrameQueue, publisher: Publisher) -> None:
        crew, slots = self._crew, 0
        while not crew.closed:
            if slots != (slots := DEPTH * crew.size):
                queue.resize(slots)
            # A frame stays in the queue, where it can go stale, until a worker has room for it.
            if not crew.wait_for_room(_TURN_S):
                continue
            if job := queue.take(_TURN_S):
                plan = job.setup.prepared
                crew.send(plan, pack_frame(plan.key, job.frame), partial(_settle, publisher, job))
                del job, plan  # or an idle pool would keep them in memory

    def stop(self) -> None:
        self._crew.close()

    @property
    def size(self) -> int:
        return self._crew.size

    @property
    def alive(self) -> bool:
        return self._crew.alive and (self._thread is None or self._thread.is_alive())

    @property
    def longest_busy_s(self) -> float:
        return self._crew.longest_busy_s


def _settle(publisher: Publisher, job: Job, reply: bytes | None) -> None:
    if reply is None:
        publisher.lose(job)
        return
    try:
        outcome, busy_s = unpack_outcome(reply)
    except Exception as error:
        publisher.fail(job, error)
    else:
        outcome.timings["transit"] = time.monotonic() - job.started_at - busy_s
        publisher.finish(job, outcome)
