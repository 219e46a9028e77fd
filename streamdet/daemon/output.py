"""The output socket, and what becomes of the results that it is given.

ZeroMQ has no acknowledgements, and discards what it holds without a word. So `push` takes a result
only when it can go straight on to a consumer, and the rest wait with the publisher, where they are
counted. What may still have been lost is worked out from the kernel's counts, as an upper bound.
"""

import math
import time
from collections.abc import Sequence

import zmq

from streamdet.daemon.connections import Connection
from streamdet.daemon.gatekeeper import Gatekeeper
from streamdet.daemon.links import OPENED, Link, LinkSpec
from streamdet.transport import send_past_full

LOSS_REASONS = ("slow_subscriber", "link_lost")
PUB_BACKLOG = 1000  # results that ZeroMQ holds for each subscriber
_PUSH_BACKLOG = 64  # room for those that come while ZeroMQ's I/O thread waits for a core
# A consumer that has this much on its way is offered no more. The kernel's buffer is larger, so
# that ZeroMQ holds none, but small, since one stalled consumer among several still fills it.
_IN_TRANSIT_BYTES = 2**15
_KERNEL_BYTES = 2**16
_BATCH_BYTES = 8192  # what ZeroMQ holds between its backlog and the kernel
_WRITTEN_WITHIN_S = 0.05


class OutputLink(Link):
    def __init__(self, spec: LinkSpec, allowed: frozenset[bytes], gate: Gatekeeper) -> None:
        self.lost = dict.fromkeys(LOSS_REASONS, 0)
        self.lossless = spec.socket == "push"
        self._backlog = _PUSH_BACKLOG if self.lossless else PUB_BACKLOG
        self._connections: dict[int, Connection] = {}  # by ZeroMQ's descriptor
        self._behind: set[Connection] = set()  # subscribers whose backlog has overflowed
        self._subscriptions = 0
        self._smallest_bytes = math.inf
        self._sent, self._sent_at = 0, 0.0
        super().__init__(spec, allowed, gate)

    def _configure(self) -> None:
        self.socket.sndhwm = self._backlog
        self.socket.tcp_maxrt = 0  # it would also cut a consumer that has paused; `tend` does not
        if self.lossless:
            self.socket.immediate = True  # or `connect` would queue for a consumer that is absent
            self.socket.sndbuf = _KERNEL_BYTES
        else:
            self.socket.xpub_verboser = True
            self.socket.xpub_nodrop = True

    @property
    def peers(self) -> int:
        """Consumers that were let in. Subscribers count once a result would reach them."""
        return super().peers if self.lossless else max(0, min(super().peers, self._subscriptions))

    @property
    def in_transit(self) -> int:
        """At most this many of the results sent have yet to reach their consumer's machine."""
        return sum(map(self._in_transit, self._connections.values()))

    @property
    def flushed(self) -> bool:
        return time.monotonic() - self._sent_at > _WRITTEN_WITHIN_S and not self.in_transit

    def _in_transit(self, connection: Connection) -> int:
        """Once the kernel is behind, ZeroMQ may be too, and it does not say by how much."""
        if not ((held_bytes := connection.unacknowledged_bytes) or connection.full):
            return 0
        most = math.ceil((held_bytes + _BATCH_BYTES) / self._smallest_bytes) + self._backlog + 1
        return min(most, self._sent)

    def send(self, parts: Sequence[bytes | memoryview]) -> bool:
        """Returns False, having sent nothing, if no `push` consumer has room."""
        if not self.lossless:
            self._publish(parts)
        elif not (self._has_room() and super().send(parts)):
            return False
        self._smallest_bytes = min(self._smallest_bytes, sum(map(len, parts)))
        self._sent, self._sent_at = self._sent + 1, time.monotonic()
        return True

    def _has_room(self) -> bool:
        connections = self._connections.values()
        if any(c.ended for c in connections):  # ZeroMQ would still give it a turn
            return False
        return min((c.unacknowledged_bytes for c in connections), default=0) < _IN_TRANSIT_BYTES

    def _publish(self, parts: Sequence[bytes | memoryview]) -> None:
        if super().send(parts):
            self.lost["slow_subscriber"] += bool(self._behind)
            return
        send_past_full(self.socket, parts)
        self.lost["slow_subscriber"] += 1
        self._behind = {c for c in self._connections.values() if c.full or c.unacknowledged_bytes}
        peers = ", ".join(sorted({c.peer for c in self._behind if c.full})) or "unknown"
        self._warn(
            f"a subscriber is {PUB_BACKLOG:,} results behind, and loses newer ones",
            f" (at {peers})",
        )

    def tend(self) -> None:
        for _ in range(0 if self.lossless else PUB_BACKLOG):
            if not (parts := self.receive()):
                break
            self._subscriptions += {b"\1": 1, b"\0": -1}.get(bytes(parts[0][:1]), 0)
        super().tend()
        for connection in self._connections.values():
            if connection.check() > 4 * self.spec.keepalive_s:
                connection.cut()
        self._behind = {connection for connection in self._behind if connection.full}

    def _note(self, event: int, descriptor: int) -> None:
        super()._note(event, descriptor)
        if event & OPENED and self._endpoint and (connection := Connection.borrow(descriptor)):
            self._connections[descriptor] = connection
        elif event == zmq.EVENT_DISCONNECTED:
            self._let_go(descriptor, counted=self._was_admitted)

    def _hang_up(self) -> None:
        for descriptor in list(self._connections):
            self._let_go(descriptor, counted=True)
        super()._hang_up()

    def _let_go(self, descriptor: int, *, counted: bool) -> None:
        if connection := self._connections.pop(descriptor, None):
            # A subscriber that leaves wants no more. A `push` consumer's share went to no other.
            if counted and self.lossless and (count := self._in_transit(connection)):
                self.lost["link_lost"] += count
                self._warn(
                    "a consumer went away",
                    f": up to {count:,} results were on their way to {connection.peer}",
                )
            self._behind.discard(connection)
            connection.close()

    def close(self, linger_s: float = 0) -> None:
        for descriptor in list(self._connections):
            self._let_go(descriptor, counted=False)
        super().close(linger_s)
