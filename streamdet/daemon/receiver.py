"""The thread that owns the input sockets: it reads messages, checks them and queues the frames."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

import zmq

from streamdet.daemon.gatekeeper import Gatekeeper
from streamdet.daemon.links import Link, LinkSpec, allowed_keys, input_specs
from streamdet.daemon.queue import FrameQueue
from streamdet.daemon.router import RouterLink
from streamdet.daemon.streams import Input, Setup, Topic, Totals
from streamdet.errors import InputError
from streamdet.logs import log
from streamdet.wire.frames import BadFrame

TICK_S = 0.1
BATCH = 16  # messages read from one socket before the others have their turn
REBIND_PATIENCE_S = 2.0
CLOSING_PATIENCE_S = 1.0  # a sender that is quiet for longer is unlikely to send just as we close
_POLLIN = int(zmq.POLLIN)


class Receiver:
    def __init__(self, gate: Gatekeeper, queue: FrameQueue) -> None:
        # Both are replaced whole, never changed, so other threads may read them.
        self.inputs: Mapping[str, Input] = {}
        self.links: Mapping[LinkSpec, tuple[Link, Input]] = {}
        self.totals: dict[str, Totals] = {}  # by input, those that a reload removed included
        self.thread = threading.Thread(target=self._run, name="receiver", daemon=True)
        self.last_turn_at = time.monotonic()
        self._gate, self._queue = gate, queue
        self._topics: WeakValueDictionary[str, Topic] = WeakValueDictionary()
        self._calls: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._wake_fd, self._waker_fd = os.pipe()
        os.set_blocking(self._waker_fd, False)
        self._heard: set[Link] = set()  # since the last tick
        self._running = True
        self._closing_at: float | None = None
        queue.on_room = self._wake

    def apply(self, setups: Mapping[str, Setup]) -> None:
        """Make these the inputs, between two frames. On InputError the old ones carry on."""
        done: Future[None] = Future()
        self._calls.put((lambda: self._apply(setups), done))
        self._wake()
        done.result()

    def close_inputs(self, within_s: float) -> None:
        """Close each input: at once, or under `block` when it falls quiet or the time is up."""
        self._closing_at = time.monotonic() + within_s
        self._wake()

    def stop(self) -> None:
        self._running = False
        self._wake()
        if self.thread.is_alive():
            self.thread.join(CLOSING_PATIENCE_S + 2)

    def _wake(self) -> None:
        with suppress(BlockingIOError):  # a full pipe is as good as one more byte
            os.write(self._waker_fd, b"!")

    def _run(self) -> None:
        tick_at = 0.0
        while self._running:
            self._turn()
            while not self._calls.empty():
                call, done = self._calls.get()
                try:
                    call()
                    done.set_result(None)
                except Exception as error:
                    done.set_exception(error)
            if self.last_turn_at >= tick_at:
                self._tick(self.last_turn_at)
                tick_at = self.last_turn_at + TICK_S
        self._close(list(self.links))

    def _turn(self) -> None:
        """Wait a tick at most for messages, and read them."""
        reading: dict[Any, tuple[Link, Input]] = {
            link.socket: (link, input)
            for link, input in self.links.values()
            if self._queue.has_room(input)
        }
        watched: list[Any] = [
            (item, _POLLIN) for item in (*reading, self._gate.socket, self._wake_fd)
        ]
        for ready, _ in zmq.zmq_poll(watched, round(1000 * TICK_S)):
            if ready in reading:
                self._read(*reading[ready])
                self._heard.add(reading[ready][0])
            elif ready is self._gate.socket:
                self._gate.answer()
            else:
                os.read(self._wake_fd, 4096)
        self.last_turn_at = time.monotonic()

    def _tick(self, now: float) -> None:
        heard, self._heard = self._heard, set()
        for link, _ in self.links.values():
            link.tend()
        if self._closing_at is not None:
            # What a lossless sender has sent may still be on its way, so let it arrive.
            self._close(
                [
                    spec
                    for spec, (link, input) in self.links.items()
                    if input.setup.config.overload == "latest"
                    or now >= self._closing_at
                    or not (link in heard or link.readable)
                ]
            )

    def _read(self, link: Link, input: Input) -> None:
        for _ in range(BATCH):
            if not self._queue.has_room(input) or (parts := link.receive()) is None:
                return
            self._admit(input, parts)
            if not link.readable:  # cheaper than a read that fails, and a worker is waiting
                return

    def _admit(self, input: Input, parts: list[memoryview]) -> None:
        now = time.monotonic()
        parser = input.setup.parser
        try:
            frame = parser.parse(parts)
            stream = input.stream_for(frame.source, now)
        except BadFrame as error:
            # A bad message never founds a stream, so junk cannot use up the places for sources.
            source = error.source or ("" if parser.format == "streamdet" else input.name)
            input.streams.get(source, input.unnamed).refuse(error.reason, error.seq)
            why, foreign = str(error), error.reason == "malformed" and error.source is None
            input.report(
                error.source or "",
                error.reason,
                lambda: f"{why}; {parser.looks_like(parts)}" if foreign else why,
            )
        except Exception as error:
            input.unnamed.refuse("error", None)
            input.report("", "error", error.__repr__, error)
        else:
            self._queue.put(stream.admit(frame, now))

    def _apply(self, setups: Mapping[str, Setup]) -> None:
        if self._closing_at is not None:
            raise InputError("the daemon is stopping")
        wanted = {
            spec: setup
            for setup in setups.values()
            for spec in input_specs(setup.config, setup.limits)
        }
        retiring = [spec for spec in self.links if spec not in wanted]
        links = self._open(wanted, retiring)
        self._close(retiring)
        inputs = {
            name: self.inputs.get(name)
            or Input(setup, self._topics, self.totals.setdefault(name, Totals()))
            for name, setup in setups.items()
        }
        for name, input in inputs.items():
            input.update(setups[name])
        for spec, (link, _) in self.links.items():
            link.allow(allowed_keys(wanted[spec].config))
            links[spec] = link
        for name in self.inputs.keys() - inputs.keys():
            for source in list(self.inputs[name].streams):
                self.inputs[name].forget(source)
        self.inputs = inputs
        self.links = {spec: (links[spec], inputs[s.config.name]) for spec, s in wanted.items()}

    def _open(
        self, wanted: Mapping[LinkSpec, Setup], retiring: list[LinkSpec]
    ) -> dict[LinkSpec, Link]:
        """Open the links that are new: all of them, or none."""
        in_the_way = {
            spec: [old for old in retiring if old.collides_with(spec)]
            for spec in wanted
            if spec not in self.links
        }
        before, opened = self.links, {}
        try:
            for spec, olds in sorted(in_the_way.items(), key=lambda item: len(item[1])):
                self._close(olds)
                keys = allowed_keys(wanted[spec].config)
                opened[spec] = self._link(spec, keys, REBIND_PATIENCE_S if olds else 0)
        except Exception:
            for link in opened.values():
                link.close()
            self.links = {
                spec: self.links.get(spec)
                or (self._link(spec, link.allowed, REBIND_PATIENCE_S), input)
                for spec, (link, input) in before.items()
            }
            raise
        return opened

    def _link(self, spec: LinkSpec, allowed: frozenset[bytes], patience_s: float) -> Link:
        kind = RouterLink if spec.socket == "router" else Link
        return kind(spec, allowed, self._gate, patience_s)

    def _close(self, specs: list[LinkSpec]) -> None:
        if not (closing := {spec: self.links[spec] for spec in specs if spec in self.links}):
            return
        for link, _ in closing.values():
            link.tend()  # so that its count of peers is up to date
            link.begin_closing()
        deadline = time.monotonic() + CLOSING_PATIENCE_S
        while time.monotonic() < deadline and not all(
            k.ready_to_close for k, _ in closing.values()
        ):
            self._turn()
        for link, input in closing.values():
            for _ in range(BATCH + link.peers):
                if (parts := link.receive()) is None:
                    break
                self._admit(input, parts)
            else:
                if input.setup.config.overload == "block":
                    log.warning(
                        "input %r closed while frames were still arriving; "
                        "send again from the last result's seq",
                        input.name,
                    )
            link.close()
        self.links = {spec: entry for spec, entry in self.links.items() if spec not in closing}
