"""The worker pool, on Ray."""

import threading
import time
from collections.abc import Mapping
from functools import partial

from streamdet.processing.settings import SearchSettings
from streamdet.workers.messages import StoredSettings, pack_frame, unpack_findings
from streamdet.workers.protocol import W, Work, WorkQueue, WorkSink
from streamdet.workers.ray.actor_pool import DEPTH, ActorPool

_TURN_S = 0.05
# Ray puts arguments of up to 100 KiB, and 10 MiB in all, into the call itself. Larger ones go by
# way of both nodes' object stores, which takes a few round trips more.
_PIECE_BYTES = 96 * 1024
_INLINE_BYTES = 8 * 2**20


class RayPool:
    """A `WorkerPool`. Two threads hand frames out; Ray's own thread brings the findings back."""

    stages: tuple[str, ...] = ("transit",)

    def __init__(self, address: str, workers: int | None) -> None:
        self._actors = ActorPool(address, workers)
        self._opened = False
        self._threads: list[threading.Thread] = []

    def prepare(self, inputs: Mapping[str, SearchSettings]) -> dict[str, StoredSettings]:
        if not self._opened:
            # In the daemon this is not the main thread, on which Ray would take over SIGTERM.
            self._actors.open()
            self._opened = True
        return dict(zip(inputs, self._actors.load(inputs.values()), strict=True))

    def start(self, queue: WorkQueue[W], sink: WorkSink[W]) -> None:
        for spare in (False, True):
            thread = threading.Thread(
                target=self._dispatch, args=(queue, sink, spare), name="dispatcher", daemon=True
            )
            thread.start()
            self._threads.append(thread)

    def _dispatch(self, queue: WorkQueue[W], sink: WorkSink[W], spare: bool) -> None:
        actors, slots = self._actors, 0
        while not actors.closed:
            if slots != (slots := DEPTH * actors.size):
                queue.resize(slots)
            # A frame stays in the queue, where it can go stale, until a worker has room for it.
            if not actors.wait_for_room(_TURN_S, spare):
                continue
            if job := queue.take(_TURN_S, spare=spare):
                reply = partial(_settle, sink, job, time.monotonic())
                actors.send(job.prepared, _in_pieces(job), reply, spare)
                del job, reply  # or an idle pool would keep the frame in memory

    def stop(self, timeout_s: float) -> None:
        self._actors.close()

    @property
    def size(self) -> int:
        return self._actors.size

    @property
    def alive(self) -> bool:
        return self._actors.alive and all(thread.is_alive() for thread in self._threads)

    @property
    def longest_busy_s(self) -> float:
        return self._actors.longest_busy_s


def _in_pieces(job: Work) -> list[bytes]:
    header, data = pack_frame(job.prepared.key, job.frame)
    step = _PIECE_BYTES if len(data) <= _INLINE_BYTES else len(data)
    return [header, *(bytes(data[at : at + step]) for at in range(0, len(data), step))]


def _settle(sink: WorkSink[W], job: W, sent_at: float, reply: bytes | None) -> None:
    if reply is None:
        sink.lose(job)
        return
    try:
        findings = unpack_findings(reply, sent_at)
    except Exception as error:
        sink.fail(job, error)
    else:
        sink.finish(job, findings)
