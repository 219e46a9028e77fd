"""The workers: what any pool of them must do, and the pool of threads."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from streamdet.daemon.processing import FrameProcessor, Recipe
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.queue import FrameQueue
from streamdet.daemon.settings import Config
from streamdet.detection.detector import Detector


class WorkerPool(Protocol):
    """Takes jobs from the queue, and tells the publisher what became of each.

    A pool calls `queue.resize` with the number of frames that it can hold at once, and takes no
    more than that. For each job it runs `FrameProcessor.process` on `job.frame`, here or
    elsewhere, and then calls exactly one of the publisher's `finish`, `fail` and `lose`, from any
    thread. Order, accounting and retries are not its concern, and it keeps nothing about a source.
    """

    def prepare(self, recipes: Mapping[str, Recipe]) -> Mapping[str, Any]:
        """Get ready for these inputs, while any earlier ones are still being served.

        The value returned for an input comes back with each of its frames, as
        `job.setup.prepared`. A reload can still fail after this, so disturb nothing in use.
        """

    def start(self, queue: FrameQueue, publisher: Publisher) -> None:
        """Start taking jobs; return when ready to. Called once, after the first `prepare`."""

    def stop(self) -> None:
        """Let go of everything. The queue is closed by now; do not wait for a stuck worker."""

    @property
    def size(self) -> int:
        """The workers that there are now."""

    @property
    def alive(self) -> bool:
        """False if the pool is broken for good, which ends the daemon."""

    @property
    def longest_busy_s(self) -> float:
        """How long the oldest frame in a worker's hands has been there."""


def make_pool(config: Config) -> WorkerPool:
    if config.cluster:
        from streamdet.cluster.pool import RayPool

        given = "workers" in config.model_fields_set
        return RayPool(config.cluster.ray, config.workers if given else None)
    return ThreadPool(config.workers)


class ThreadPool:
    """Workers as threads of this process. They share one detector for each distinct bank."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._threads: list[threading.Thread] = []
        self._busy_since: list[float | None] = [None] * size
        self._detectors: dict[str, Detector] = {}

    def prepare(self, recipes: Mapping[str, Recipe]) -> dict[str, FrameProcessor]:
        banks = {r.hashes[name]: bank for r in recipes.values() for name, bank in r.banks.items()}
        detectors = {key: self._detectors.get(key) or Detector(bank) for key, bank in banks.items()}
        # Plans belong to the thread that makes them. This one's go when it ends; it leaves the
        # compiled kernels, and the wisdom from which a worker has its own plans in a moment.
        with ThreadPoolExecutor(1, "warm-up") as aside:
            list(
                aside.map(Detector.warm_up, set(detectors.values()) - set(self._detectors.values()))
            )
        self._detectors = detectors
        return {name: FrameProcessor(recipe, detectors) for name, recipe in recipes.items()}

    def start(self, queue: FrameQueue, publisher: Publisher) -> None:
        queue.resize(self.size)
        warm = threading.Barrier(self.size + 1)
        for index in range(self.size):
            thread = threading.Thread(
                target=self._work,
                args=(index, warm, queue, publisher),
                name=f"worker-{index}",
                daemon=True,
            )
            thread.start()
            self._threads.append(thread)
        warm.wait()

    def _work(
        self, index: int, warm: threading.Barrier, queue: FrameQueue, publisher: Publisher
    ) -> None:
        for key in self._detectors:
            self._detectors[key].warm_up()
        warm.wait()
        while job := queue.take():
            self._busy_since[index] = job.started_at
            try:
                outcome = job.setup.prepared.process(job.frame)
            except Exception as error:
                publisher.fail(job, error)
            else:
                publisher.finish(job, outcome)
            self._busy_since[index] = None
            del job  # or an idle worker would keep its last frame in memory

    def stop(self) -> None:
        deadline = time.monotonic() + 0.2
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    @property
    def longest_busy_s(self) -> float:
        starts = [since for since in self._busy_since if since is not None]
        return time.monotonic() - min(starts) if starts else 0.0
