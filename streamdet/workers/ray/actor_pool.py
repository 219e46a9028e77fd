"""Our workers on a Ray cluster: keeping enough of them, loading them, and lending them frames.

What it keeps true:

- A worker holds at most DEPTH frames and one spare, and only under settings that it has loaded.
- Each frame that is sent gets exactly one reply: the worker's, or None if the worker is lost.
- A worker in doubt gets no frame until it answers a ping. Losing one puts its whole node in doubt,
  so that a retried frame does not go from one dead worker to the next.
- Ray is never called under the lock, which the callbacks on Ray's own thread need.
"""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any
from weakref import WeakValueDictionary

import msgpack

from streamdet.cores import usable_cores
from streamdet.errors import InputError
from streamdet.logs import Throttle, log
from streamdet.processing.settings import SearchSettings
from streamdet.workers.messages import StoredSettings, pack_manifest, store_settings
from streamdet.workers.ray.connection import connect

DEPTH = 2  # frames sent to a worker: one in work, and the next on its way
# A node that loses power closes no connection, and Ray takes up to a minute to give it up.
PING_AFTER_S = 0.25  # on one frame
PING_EVERY_S = 2.0  # in any case, so that an idle worker's death costs no frame
SILENT_AFTER_S = 2.0
RETRY_AFTER_S = 5.0  # after a worker that could not start
_TURN_S = 0.1

Reply = Callable[[bytes | None], None]


@dataclass(eq=False)
class _Call:
    reply: Reply
    spare: bool
    sent_at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class _Worker:
    actor: Any
    node: str | None = None  # None until Ray has found it a place
    loaded: set[bytes] = field(default_factory=set)
    banks: set[str] = field(default_factory=set)
    calls: list[_Call] = field(default_factory=list)
    loading: bool = False
    doubted: bool = True
    answered_at: float = 0.0
    pinged_at: float | None = None  # set while a ping is unanswered

    @property
    def serving(self) -> bool:
        return bool(self.loaded) and not self.doubted

    def has_room(self, spare: bool) -> bool:
        return sum(call.spare == spare for call in self.calls) < (1 if spare else DEPTH)


class ActorPool:
    """`workers` is how many to ask Ray for; None means one for each CPU that the cluster has."""

    def __init__(self, address: str, workers: int | None) -> None:
        self._address, self._requested = address, workers
        self._changed = threading.Condition()
        self._workers: list[_Worker] = []
        self._removed: list[_Worker] = []  # yet to be killed
        self._stored: WeakValueDictionary[bytes, StoredSettings] = WeakValueDictionary()
        self._failure: str | None = None
        self._retry_at = 0.0
        self._closed = threading.Event()
        self._throttle = Throttle()
        self._version = version("streamdet")
        self._connection = ExitStack()
        self._threads: list[threading.Thread] = []

    def open(self) -> None:
        self._connection = connect(self._address, self._requested or usable_cores())
        # Two threads, because resizing waits on the head, which may be the node that went silent.
        for turn, every_s in ((self._resize, 1.0), (self._tend, _TURN_S)):
            thread = threading.Thread(
                target=self._repeat, args=(turn, every_s), name="cluster", daemon=True
            )
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            calls = [call for worker in self._workers for call in self._give_up(worker)]
            self._changed.notify_all()
        for call in calls:
            call.reply(None)
        for thread in self._threads:
            thread.join(1)
        self._connection.close()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    @property
    def size(self) -> int:
        return sum(worker.serving for worker in self._workers)

    @property
    def longest_busy_s(self) -> float:
        with self._changed:
            starts = [call.sent_at for worker in self._workers for call in worker.calls]
        return time.monotonic() - min(starts) if starts else 0.0

    def load(self, inputs: Iterable[SearchSettings]) -> list[StoredSettings]:
        """Return once the serving workers all have these settings; the first time, once one has."""
        import ray

        with self._changed:
            first = not self._stored
            banks = {h: ref for entry in self._stored.values() for h, ref in entry.banks.items()}
        stored = []
        for settings in inputs:
            for bank in settings.banks.values():
                if bank.content_hash not in banks:  # Ray copies it to each node once
                    banks[bank.content_hash] = ray.put(bank.to_bytes())
            stored.append(store_settings(settings, banks))
        with self._changed:
            stored = [self._stored.setdefault(entry.key, entry) for entry in stored]
            keys = {entry.key for entry in stored}
            self._failure = None

            def loaded() -> bool:
                serving = [keys <= worker.loaded for worker in self._workers if worker.serving]
                return self.closed or (all(serving) and bool(serving or not first))

            # At the start one good node is enough, and it may be slower than one that fails.
            while not self._changed.wait_for(lambda: loaded() or (self._failure and not first), 30):
                if self._failure and not any(worker.loading for worker in self._workers):
                    break
                log.warning("cluster: waiting for a worker; does `ray status` show a free CPU?")
            if not loaded():
                raise InputError(f"cluster: {self._failure}")
        return stored

    def wait_for_room(self, timeout_s: float, spare: bool) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: any(m.serving and m.has_room(spare) for m in self._workers), timeout_s
            )

    def send(self, entry: StoredSettings, parts: list[bytes], reply: Reply, spare: bool) -> bool:
        """Give a frame to the least busy worker, waiting for one. False if the pool has closed.

        `reply` is called on another thread, and must not block.
        """
        with self._changed:
            while not (worker := self._least_busy(entry, spare)) and not self.closed:
                if not self._changed.wait(30):
                    log.warning("cluster: no worker has been free for 30 s; see `ray status`")
            if worker is None or self.closed:
                return False
            worker.calls.append(call := _Call(reply, spare))
        _when_done(worker.actor.process.remote(*parts), partial(self._processed, worker, call))
        return True

    def _least_busy(self, entry: StoredSettings, spare: bool) -> _Worker | None:
        able = [m for m in self._workers if not m.doubted and entry.key in m.loaded]
        able = [worker for worker in able if worker.has_room(spare)]
        worker = min(able, key=lambda worker: len(worker.calls), default=None)
        if worker is None:
            return None
        # To the back, so that equals take turns.
        self._workers = [*(other for other in self._workers if other is not worker), worker]
        return worker

    def _processed(self, worker: _Worker, call: _Call, done: Future) -> None:
        if error := done.exception():
            self._remove(worker, error)
            return
        with self._changed:
            if call not in worker.calls:  # given up already
                return
            worker.calls.remove(call)
            self._changed.notify_all()
        call.reply(done.result())

    def _remove(self, worker: _Worker, error: BaseException | str) -> None:
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), "")
        with self._changed:
            if worker not in self._workers or self.closed:
                return
            self._workers = [other for other in self._workers if other is not worker]
            self._removed.append(worker)
            calls = self._give_up(worker)
            if worker.loaded:
                text = f"lost a worker on node {str(worker.node)[:8]}: {cause}"
            else:
                text = self._failure = f"a worker could not start: {cause}"
                self._retry_at = time.monotonic() + RETRY_AFTER_S
        for call in calls:
            call.reply(None)
        self._throttle.warn(bool(worker.loaded), lambda: f"cluster: {text}")

    def _give_up(self, worker: _Worker) -> list[_Call]:
        for other in self._workers:
            other.doubted |= other.node == worker.node
        calls, worker.calls = worker.calls, []
        self._changed.notify_all()
        return calls

    def _repeat(self, turn: Callable[[], None], every_s: float) -> None:
        turn()
        while not self._closed.wait(every_s):
            turn()

    def _resize(self) -> None:
        """Ask Ray for the workers that are missing. Where they go is up to Ray."""
        import ray

        from streamdet.workers.ray.actor import WorkerActor

        wanted = self._requested or sum(
            int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]
        )
        with self._changed:
            missing = wanted - len(self._workers)
            surplus = [m for m in self._workers if m.node is None][: max(0, -missing)]
            self._workers = [worker for worker in self._workers if worker not in surplus]
            surplus, self._removed = surplus + self._removed, []
        for worker in surplus:
            ray.kill(worker.actor)
        for _ in range(missing if time.monotonic() >= self._retry_at else 0):
            worker = _Worker(WorkerActor.remote())
            with self._changed:
                self._workers = [*self._workers, worker]

    def _tend(self) -> None:
        with self._changed:
            workers, stored = self._workers, dict(self._stored)
        for worker in workers:
            self._watch(worker)
            if stored and not (worker.doubted or worker.loading or worker.loaded == stored.keys()):
                self._load(worker, stored)

    def _watch(self, worker: _Worker) -> None:
        now, ping, silent, lost = time.monotonic(), False, False, []
        with self._changed:
            if worker.pinged_at is None:
                slow = any(now - call.sent_at > PING_AFTER_S for call in worker.calls)
                if ping := worker.doubted or slow or now - worker.answered_at > PING_EVERY_S:
                    worker.pinged_at = now
            elif (worker.calls or worker.serving) and now - worker.pinged_at > SILENT_AFTER_S:
                silent, lost = True, self._give_up(worker)
        if ping:
            _when_done(worker.actor.ping.remote(), partial(self._pinged, worker))
        for call in lost:
            call.reply(None)
        if silent:
            self._throttle.warn("silent", lambda: f"cluster: node {str(worker.node)[:8]} is silent")

    def _pinged(self, worker: _Worker, done: Future) -> None:
        if error := done.exception():
            self._remove(worker, error)
            return
        node, theirs = msgpack.unpackb(done.result())
        if theirs != self._version:
            self._remove(worker, f"node {node[:8]} has streamdet {theirs}, not {self._version}")
            return
        with self._changed:
            worker.node, worker.doubted, worker.pinged_at = node, False, None
            worker.answered_at = time.monotonic()
            self._changed.notify_all()

    def _load(self, worker: _Worker, stored: dict[bytes, StoredSettings]) -> None:
        with self._changed:
            worker.loading = True
            worker.loaded &= stored.keys()
        manifest, hashes, new = pack_manifest(stored.values(), worker.banks)
        loading = worker.actor.load.remote(manifest, *new)
        _when_done(loading, partial(self._loaded, worker, set(stored), hashes))

    def _loaded(self, worker: _Worker, keys: set[bytes], banks: set[str], done: Future) -> None:
        from ray.exceptions import RayTaskError

        error = done.exception()
        if error and not (worker.loaded and isinstance(error, RayTaskError)):
            self._remove(worker, error)
            return
        with self._changed:
            worker.loading = False
            if isinstance(error, RayTaskError):  # it goes on with the settings that it has
                self._failure = f"node {str(worker.node)[:8]} cannot load it: {error.cause}"
            else:
                worker.loaded, worker.banks = keys, banks
            self._changed.notify_all()


def _when_done(ref: Any, callback: Callable[[Future], None]) -> None:
    ref.future().add_done_callback(callback)
