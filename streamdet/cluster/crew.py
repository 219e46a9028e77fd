"""Our workers on a Ray cluster: keeping enough of them, loading them, and lending them frames.

What it keeps true:

- A worker holds at most DEPTH frames, and only for plans that it has loaded.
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

from streamdet.cluster.connection import connect
from streamdet.cluster.messages import pack_recipe, recipe_key
from streamdet.cores import usable_cores
from streamdet.daemon.logs import Throttle, log
from streamdet.daemon.processing import Recipe
from streamdet.errors import InputError

DEPTH = 2  # one frame in work, and the next on its way
# A node that loses power closes no connection, and Ray takes up to a minute to give it up.
PING_AFTER_S = 0.25  # on one frame
PING_EVERY_S = 2.0  # in any case, so that an idle worker's death costs no frame
SILENT_AFTER_S = 2.0
RETRY_AFTER_S = 5.0  # after a worker that could not start
_TURN_S = 0.1

Reply = Callable[[bytes | None], None]


@dataclass(eq=False)
class Plan:
    """A recipe in the cluster. Workers keep it loaded for as long as this object lives."""

    key: bytes
    recipe: bytes
    banks: dict[str, Any]  # content hash to its place in Ray's object store


@dataclass(eq=False)
class _Call:
    reply: Reply
    sent_at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class _Member:
    actor: Any
    node: str | None = None  # None until Ray has found it a place
    plans: set[bytes] = field(default_factory=set)
    banks: set[str] = field(default_factory=set)
    calls: list[_Call] = field(default_factory=list)
    loading: bool = False
    doubted: bool = True
    answered_at: float = 0.0
    pinged_at: float | None = None  # set while a ping is unanswered

    @property
    def serving(self) -> bool:
        return bool(self.plans) and not self.doubted


class Crew:
    """`workers` is how many to ask Ray for; None means one for each CPU that the cluster has."""

    def __init__(self, address: str, workers: int | None) -> None:
        self._address, self._workers = address, workers
        self.wanted = 0
        self._changed = threading.Condition()
        self._members: list[_Member] = []
        self._dismissed: list[_Member] = []  # yet to be killed
        self._plans: WeakValueDictionary[bytes, Plan] = WeakValueDictionary()
        self._failure: str | None = None
        self._hire_at = 0.0
        self._closed = threading.Event()
        self._throttle = Throttle()
        self._version = version("streamdet")
        self._connection = ExitStack()
        self._threads: list[threading.Thread] = []

    def open(self) -> None:
        self._connection = connect(self._address, self._workers or usable_cores())
        # Two threads, because staffing waits on the head, which may be the node that went silent.
        for turn, every_s in ((self._staff, 1.0), (self._tend, _TURN_S)):
            thread = threading.Thread(
                target=self._repeat, args=(turn, every_s), name="cluster", daemon=True
            )
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            calls = [call for member in self._members for call in self._give_up(member)]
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
        return sum(member.serving for member in self._members)

    @property
    def longest_busy_s(self) -> float:
        with self._changed:
            starts = [call.sent_at for member in self._members for call in member.calls]
        return time.monotonic() - min(starts) if starts else 0.0

    def load(self, recipes: Iterable[Recipe], exhaustive: bool = False) -> list[Plan]:
        """Return once the serving workers all have these recipes; the first time, once one has."""
        import ray

        with self._changed:
            first = not self._plans
            stored = {h: ref for plan in self._plans.values() for h, ref in plan.banks.items()}
        plans = []
        for recipe in recipes:
            for bank in recipe.banks.values():
                if bank.content_hash not in stored:  # Ray copies it to each node once
                    stored[bank.content_hash] = ray.put(bank.to_bytes())
            packed = pack_recipe(recipe, exhaustive)
            plans.append(
                Plan(recipe_key(packed), packed, {h: stored[h] for h in recipe.hashes.values()})
            )
        with self._changed:
            plans = [self._plans.setdefault(plan.key, plan) for plan in plans]
            keys = {plan.key for plan in plans}
            self._failure = None

            def loaded() -> bool:
                serving = [keys <= member.plans for member in self._members if member.serving]
                return self.closed or (all(serving) and bool(serving or not first))

            # At the start one sound node is enough, and it may be slower than one that fails.
            while not self._changed.wait_for(lambda: loaded() or (self._failure and not first), 30):
                if self._failure and not any(member.loading for member in self._members):
                    break
                log.warning("cluster: waiting for a worker; does `ray status` show a free CPU?")
            if not loaded():
                raise InputError(f"cluster: {self._failure}")
        return plans

    def wait_for_room(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: any(m.serving and len(m.calls) < DEPTH for m in self._members), timeout_s
            )

    def send(self, plan: Plan, parts: list[bytes], reply: Reply) -> bool:
        """Give a frame to the least busy worker, waiting for one. False if the crew has closed.

        `reply` is called on another thread, and must not block.
        """
        with self._changed:
            while not (member := self._least_busy(plan)) and not self.closed:
                if not self._changed.wait(30):
                    log.warning("cluster: no worker has been free for 30 s; see `ray status`")
            if member is None or self.closed:
                return False
            member.calls.append(call := _Call(reply))
        _when_done(member.actor.process.remote(*parts), partial(self._processed, member, call))
        return True

    def _least_busy(self, plan: Plan) -> _Member | None:
        able = [m for m in self._members if not m.doubted and plan.key in m.plans]
        member = min(able, key=lambda member: len(member.calls), default=None)
        if member is None or len(member.calls) >= DEPTH:
            return None
        # To the back, so that equals take turns.
        self._members = [*(other for other in self._members if other is not member), member]
        return member

    def _processed(self, member: _Member, call: _Call, done: Future) -> None:
        if error := done.exception():
            self._dismiss(member, error)
            return
        with self._changed:
            if call not in member.calls:  # given up already
                return
            member.calls.remove(call)
            self._changed.notify_all()
        call.reply(done.result())

    def _dismiss(self, member: _Member, error: BaseException | str) -> None:
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), "")
        with self._changed:
            if member not in self._members or self.closed:
                return
            self._members = [other for other in self._members if other is not member]
            self._dismissed.append(member)
            calls = self._give_up(member)
            if member.plans:
                text = f"lost a worker on node {str(member.node)[:8]}: {cause}"
            else:
                text = self._failure = f"a worker could not start: {cause}"
                self._hire_at = time.monotonic() + RETRY_AFTER_S
        for call in calls:
            call.reply(None)
        self._throttle.warn(bool(member.plans), lambda: f"cluster: {text}")

    def _give_up(self, member: _Member) -> list[_Call]:
        for other in self._members:
            other.doubted |= other.node == member.node
        calls, member.calls = member.calls, []
        self._changed.notify_all()
        return calls

    def _repeat(self, turn: Callable[[], None], every_s: float) -> None:
        turn()
        while not self._closed.wait(every_s):
            turn()

    def _staff(self) -> None:
        """Ask Ray for the workers that are missing. Where they go is up to Ray."""
        import ray

        from streamdet.cluster.worker import WorkerActor

        self.wanted = self._workers or sum(
            int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]
        )
        with self._changed:
            missing = self.wanted - len(self._members)
            surplus = [m for m in self._members if m.node is None][: max(0, -missing)]
            self._members = [member for member in self._members if member not in surplus]
            surplus, self._dismissed = surplus + self._dismissed, []
        for member in surplus:
            ray.kill(member.actor)
        for _ in range(missing if time.monotonic() >= self._hire_at else 0):
            member = _Member(WorkerActor.remote())
            with self._changed:
                self._members = [*self._members, member]

    def _tend(self) -> None:
        with self._changed:
            members, plans = self._members, dict(self._plans)
        for member in members:
            self._watch(member)
            if plans and not (member.doubted or member.loading or member.plans == plans.keys()):
                self._load(member, plans)

    def _watch(self, member: _Member) -> None:
        now, ping, silent, lost = time.monotonic(), False, False, []
        with self._changed:
            if member.pinged_at is None:
                slow = any(now - call.sent_at > PING_AFTER_S for call in member.calls)
                if ping := member.doubted or slow or now - member.answered_at > PING_EVERY_S:
                    member.pinged_at = now
            elif (member.calls or member.serving) and now - member.pinged_at > SILENT_AFTER_S:
                silent, lost = True, self._give_up(member)
        if ping:
            _when_done(member.actor.ping.remote(), partial(self._pinged, member))
        for call in lost:
            call.reply(None)
        if silent:
            self._throttle.warn("silent", lambda: f"cluster: node {str(member.node)[:8]} is silent")

    def _pinged(self, member: _Member, done: Future) -> None:
        if error := done.exception():
            self._dismiss(member, error)
            return
        node, theirs = msgpack.unpackb(done.result())
        if theirs != self._version:
            self._dismiss(member, f"node {node[:8]} has streamdet {theirs}, not {self._version}")
            return
        with self._changed:
            member.node, member.doubted, member.pinged_at = node, False, None
            member.answered_at = time.monotonic()
            self._changed.notify_all()

    def _load(self, member: _Member, plans: dict[bytes, Plan]) -> None:
        banks = {h: ref for plan in plans.values() for h, ref in plan.banks.items()}
        with self._changed:
            member.loading = True
            member.plans &= plans.keys()
        new = [content_hash for content_hash in banks if content_hash not in member.banks]
        manifest = msgpack.packb([[(p.key, p.recipe) for p in plans.values()], list(banks), new])
        loading = member.actor.load.remote(manifest, *(banks[h] for h in new))
        _when_done(loading, partial(self._loaded, member, set(plans), set(banks)))

    def _loaded(self, member: _Member, keys: set[bytes], banks: set[str], done: Future) -> None:
        from ray.exceptions import RayTaskError

        error = done.exception()
        if error and not (member.plans and isinstance(error, RayTaskError)):
            self._dismiss(member, error)
            return
        with self._changed:
            member.loading = False
            if isinstance(error, RayTaskError):  # it goes on with the plans that it has
                self._failure = f"node {str(member.node)[:8]} cannot load it: {error.cause}"
            else:
                member.plans, member.banks = keys, banks
            self._changed.notify_all()


def _when_done(ref: Any, callback: Callable[[Future], None]) -> None:
    ref.future().add_done_callback(callback)
