"""Send frames to a daemon and read its results. Imports no FFTW and no OpenCV.

    with FramePublisher(source="gate") as frames, ResultSubscriber() as results:
        frames.wait_for_peer()
        results.wait_for_peer()
        frames.send(pixels)
        print(results.receive()["detections"])

As with any ZeroMQ socket, use each object from one thread at a time.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
import zmq

from streamdet.outbox import SOCKET_BACKLOG, Outbox
from streamdet.transport import (
    FRAMES_ADDRESS,
    RESULTS_ADDRESS,
    Keys,
    attach,
    new_socket,
    receive_message,
)
from streamdet.wire.frames import Part
from streamdet.wire.native import encode_frame
from streamdet.wire.results import RESULTS_TOPIC, Result, decode_result, result_topic

__all__ = ["FramePublisher", "Keys", "MessageSubscriber", "ResultSubscriber"]

_BACKLOG = 1000
_POLLIN = int(zmq.POLLIN)
_MAX_TOPICS = 10_000  # whose losses are counted; a sender may give each frame a name of its own


def _milliseconds(timeout_s: float | None) -> int:
    return -1 if timeout_s is None else max(0, round(1000 * timeout_s))


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else deadline - time.monotonic()


class _Endpoint:
    """A socket in a context of its own, so that closing it flushes what it holds."""

    def __init__(
        self, kind: int, address: str, bind: bool, keys: Keys | None, backlog: int
    ) -> None:
        self._context = zmq.Context()
        try:
            with new_socket(self._context, kind, keys) as self._socket:
                self._socket.hwm = backlog
                self._monitor = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
                self.address = attach(self._socket, address, bind=bind)
        except BaseException:
            self._context.destroy(linger=0)
            raise

    def wait_for_peer(self, timeout_s: float | None = None) -> bool:
        """Wait until a peer has connected. Returns False if none did in time."""
        return self._monitor.closed or bool(self._monitor.poll(_milliseconds(timeout_s)))

    def _tend_monitor(self) -> None:
        # Left unread, the events of a peer that keeps reconnecting would block the I/O thread.
        if not self._monitor.closed and self._monitor.poll(0):
            self._socket.disable_monitor()
            self._monitor.close(0)

    def close(self, linger_s: float | None = 0) -> None:
        """Close, waiting up to `linger_s` (None: for ever) for unsent messages to leave."""
        if not self._socket.closed:
            self._socket.disable_monitor()
            self._monitor.close(0)
            self._socket.close(_milliseconds(linger_s))
            self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self.close(0)


class FramePublisher(_Endpoint):
    """Sends frames in the `streamdet` format.

    A "pub" socket never waits: it discards frames while nobody subscribes, and those that a reader
    has had no room for in 0.5 s; or, with `backlog`, when that many are unsent. A "push" socket
    waits instead, also on closing. `address` is bound unless `bind` is false; afterwards the
    attribute holds it with any `*` port filled in.
    """

    def __init__(
        self,
        address: str = FRAMES_ADDRESS,
        *,
        source: str = "camera",
        socket: Literal["pub", "push"] = "pub",
        bind: bool = True,
        keys: Keys | None = None,
        backlog: int | None = None,
    ) -> None:
        by_time = backlog is None and socket == "pub"
        if backlog is None:
            backlog = SOCKET_BACKLOG if by_time else _BACKLOG
        super().__init__({"pub": zmq.XPUB, "push": zmq.PUSH}[socket], address, bind, keys, backlog)
        self._outbox = Outbox(self._socket) if by_time else None
        self.source = source
        self._lossless = socket == "push"
        self._topics_read = 0
        self._next_seq: Counter[str] = Counter()

    def wait_for_peer(self, timeout_s: float | None = None) -> bool:
        """Wait until a frame sent now would have a reader. Returns False if none came in time."""
        if self._lossless:
            return super().wait_for_peer(timeout_s)
        if self._outbox and self._outbox.busy:  # with a reader's frames
            return True
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        # XPUB hands over each topic's first subscription, and the end of its last.
        while self._socket.poll(0 if self._topics_read > 0 else _milliseconds(_left(deadline))):
            self._topics_read += {b"\1": 1, b"\0": -1}.get(self._socket.recv()[:1], 0)
        return self._topics_read > 0

    def send(
        self,
        pixels: np.ndarray | bytes,
        *,
        source: str | None = None,
        seq: int | None = None,
        captured_ns: int | None = None,
        meta: Any = None,
        encoding: Literal["raw", "jpeg", "png"] = "raw",
    ) -> int:
        """Send an array or, with `encoding`, the bytes of a picture file. Returns the frame's seq.

        `seq` counts from 0 for each source, and `captured_ns` is now, unless they are given.
        The pixels are copied, so the caller may reuse its buffer at once.
        """
        source = self.source if source is None else source
        seq = self._next_seq[source] if seq is None else seq
        captured_ns = time.time_ns() if captured_ns is None else captured_ns
        self.send_parts(
            encode_frame(pixels, source, seq, encoding=encoding, captured_ns=captured_ns, meta=meta)
        )
        self._next_seq[source] = seq + 1
        return seq

    def send_parts(self, parts: Sequence[Part]) -> None:
        """Send a ready-made message in any format, such as one from a recording."""
        if self._outbox:
            self._outbox.send(parts)
        else:
            self._socket.send_multipart(parts)
        if not (self._outbox and self._outbox.busy):
            self._tend_monitor()

    def close(self, linger_s: float | Literal["default"] | None = "default") -> None:
        """Close. By default "push" waits until every frame has left, and "pub" for up to 5 s."""
        wait_s = (None if self._lossless else 5) if linger_s == "default" else linger_s
        if self._outbox:
            self._outbox.close(wait_s)
        super().close(wait_s)


class MessageSubscriber(_Endpoint):
    """Receives messages of any format as lists of parts.

    A "sub" socket gets a copy of each message whose first part starts with one of `topics`.
    A "pull" socket takes messages away from the sender's other readers.
    """

    def __init__(
        self,
        address: str = FRAMES_ADDRESS,
        *,
        topics: Iterable[bytes] = (b"",),
        socket: Literal["sub", "pull"] = "sub",
        bind: bool = False,
        keys: Keys | None = None,
        backlog: int = _BACKLOG,
    ) -> None:
        super().__init__({"sub": zmq.SUB, "pull": zmq.PULL}[socket], address, bind, keys, backlog)
        for topic in topics if socket == "sub" else ():
            self._socket.subscribe(topic)

    def wait_for_peer(self, timeout_s: float | None = None) -> bool:
        connected = super().wait_for_peer(timeout_s)
        self._socket.poll(0)  # a bound socket subscribes to a new peer only when it is used
        return connected

    def receive_parts(self, timeout_s: float | None = None) -> list[bytes] | None:
        """The next message, or None if none came in time."""
        self._tend_monitor()
        if not zmq.zmq_poll([(self._socket, _POLLIN)], _milliseconds(timeout_s)):
            return None
        return [part.bytes for part in receive_message(self._socket)]


class ResultSubscriber(MessageSubscriber):
    """Receives results, msgpack or JSON, as dicts. Iterate over it, or call `receive`.

    `sources` keeps only the results of those sources. `lost` counts the results that the daemon
    published and that never arrived, as gaps in `result_seq` show; it stays 0 with "pull",
    where other readers take their share.
    """

    def __init__(
        self,
        address: str = RESULTS_ADDRESS,
        *,
        sources: Iterable[str] = (),
        socket: Literal["sub", "pull"] = "sub",
        bind: bool = False,
        keys: Keys | None = None,
        backlog: int = _BACKLOG,
    ) -> None:
        self._topics = {
            result_topic(s) for s in ([sources] if isinstance(sources, str) else sources)
        }
        topics = self._topics or [RESULTS_TOPIC]
        super().__init__(
            address, topics=topics, socket=socket, bind=bind, keys=keys, backlog=backlog
        )
        self.lost = 0
        self._sees_all = socket == "sub"
        self._last: dict[bytes, tuple[Any, int]] = {}

    def receive(self, timeout_s: float | None = None) -> Result | None:
        """The next result, or None if none came in time."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        while parts := self.receive_parts(_left(deadline)):
            # Subscriptions match by prefix, so "gate" alone would also let "gate/north" in.
            if not self._topics or parts[0] in self._topics:
                result = decode_result(parts)
                self._count_losses(parts[0], result.get("run_id"), result.get("result_seq", 0))
                return result
        return None

    def _count_losses(self, topic: bytes, run_id: Any, number: int) -> None:
        last = self._last.pop(topic, None)
        if len(self._last) >= _MAX_TOPICS:
            del self._last[next(iter(self._last))]
        if self._sees_all and last is not None and last[0] == run_id:
            self.lost += max(0, number - last[1] - 1)
        self._last[topic] = run_id, number

    def __iter__(self) -> Iterator[Result]:
        return iter(self.receive, None)
