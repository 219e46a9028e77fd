"""Workers as threads of this process."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from streamdet.detection.detector import Detector
from streamdet.processing.processor import Detectors, Findings, FrameProcessor, detectors_for
from streamdet.processing.settings import SearchSettings
from streamdet.workers.compiling import SecondCompiler
from streamdet.workers.protocol import SPARE_WORKERS, W, Work, WorkerLost, WorkQueue, WorkSink


class ThreadPool:
    """A `WorkerPool` whose threads share one detector for each distinct bank.

    Without `warm_up`, the first frames wait for the plans and kernels that they need.
    """

    stages: tuple[str, ...] = ()

    def __init__(self, size: int, *, warm_up: bool = True) -> None:
        self.size = size
        self._warm_up = warm_up
        self._threads: list[threading.Thread] = []
        self._busy_since: list[float | None] = [None] * (size + SPARE_WORKERS)
        self._detectors: Detectors = {}
        self._compiler: SecondCompiler | None = None

    def prepare(self, inputs: Mapping[str, SearchSettings]) -> dict[str, FrameProcessor]:
        detectors = detectors_for(inputs.values(), self._detectors)
        self._compiler = self._compiler or SecondCompiler(d.bank for d in detectors.values())
        if self._warm_up:
            # Plans belong to the thread that makes them. This one's go when it ends; it leaves the
            # compiled kernels, and the wisdom from which a worker has its own plans in a moment.
            new = [detectors[key] for key in detectors.keys() - self._detectors.keys()]
            with ThreadPoolExecutor(1, "warm-up") as thread:
                list(thread.map(Detector.warm_up, new))
            self._compiler.close()
        self._detectors = detectors
        return {name: FrameProcessor(settings, detectors) for name, settings in inputs.items()}

    def start(self, queue: WorkQueue[W], sink: WorkSink[W]) -> None:
        queue.resize(self.size)
        warm = threading.Barrier(self.size + SPARE_WORKERS + 1)
        for index in range(self.size + SPARE_WORKERS):
            thread = threading.Thread(
                target=self._work,
                args=(index, warm, queue, sink),
                name=f"worker-{index}",
                daemon=True,
            )
            thread.start()
            self._threads.append(thread)
        warm.wait()

    def _work(
        self, index: int, warm: threading.Barrier, queue: WorkQueue[W], sink: WorkSink[W]
    ) -> None:
        for key in self._detectors if self._warm_up else ():
            self._detectors[key].warm_up()
        warm.wait()
        while job := self._take(index, queue):
            self._busy_since[index] = time.monotonic()
            try:
                findings = self._search(index, job)
            except WorkerLost:
                sink.lose(job)
            except Exception as error:
                sink.fail(job, error)
            else:
                sink.finish(job, findings)
            self._busy_since[index] = None
            del job  # or an idle worker would keep its last frame in memory

    def _take(self, index: int, queue: WorkQueue[W]) -> W | None:
        return queue.take(spare=index >= self.size)

    def _search(self, index: int, job: Work) -> Findings:
        processor: FrameProcessor = job.prepared
        return processor.process(job.frame)

    def stop(self, timeout_s: float) -> None:
        if self._compiler:
            self._compiler.close()
        deadline = time.monotonic() + timeout_s
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    @property
    def longest_busy_s(self) -> float:
        starts = [since for since in self._busy_since if since is not None]
        return time.monotonic() - min(starts) if starts else 0.0
