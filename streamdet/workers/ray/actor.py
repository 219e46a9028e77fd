"""The Ray actor: one worker, on whichever node Ray put it."""

import threading
from importlib.metadata import version

import msgpack
import ray

from streamdet.workers.ray.actor_pool import DEPTH
from streamdet.workers.remote import RemoteWorker

# A frame waits this long for the one before it, and then runs beside it: that one may be slow.
_TURN_S = 0.02


class Worker:
    """Frames, loading and pings have threads of their own, so that none waits for another."""

    def __init__(self) -> None:
        self._worker = RemoteWorker()
        self._turn = threading.Lock()

    @ray.method(concurrency_group="ping")
    def ping(self) -> bytes:
        """This worker's node and version."""
        return msgpack.packb([ray.get_runtime_context().get_node_id(), version("streamdet")])

    @ray.method(concurrency_group="load")
    def load(self, manifest: bytes, *new_banks: bytes) -> None:
        self._worker.load(manifest, *new_banks)

    def process(self, *parts: bytes) -> bytes:
        alone = self._turn.acquire(timeout=_TURN_S)
        try:
            return self._worker.process(*parts)
        finally:
            if alone:
                self._turn.release()


WorkerActor = ray.remote(  # type: ignore[call-overload]
    num_cpus=1,
    max_concurrency=DEPTH + 1,
    scheduling_strategy="SPREAD",
    concurrency_groups={"load": 1, "ping": 1},
    allow_out_of_order_execution=True,  # or frames would wait while a new bank crosses the network
    enable_task_events=False,
)(Worker)
