"""A PUB socket's queue, limited in time.

ZeroMQ's own limit is a number of messages. One that is long enough for a burst holds many seconds
of frames for a reader that pauses, and changing it on a live socket can crash libzmq.
"""

import threading
import time
from collections import deque
from collections.abc import Sequence

import zmq

from streamdet.transport import send_past_full, try_send

SOCKET_BACKLOG = 8  # what ZeroMQ itself may hold for each reader
PATIENCE_S = 0.5
_MAX_BYTES = 2**27
_RETRY_S = 0.001


class Outbox:
    """Keeps messages for up to PATIENCE_S while a reader has no room; then it misses them.

    While any wait, a thread sends them, and nobody else may touch the socket.
    """

    def __init__(self, socket: zmq.Socket) -> None:
        socket.xpub_nodrop = True
        self._socket = socket
        self._lock = threading.Lock()
        self._waiting: deque[tuple[float, list[bytes]]] = deque()
        self._bytes = 0
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None

    def send(self, parts: Sequence[bytes | memoryview]) -> None:
        """Never waits."""
        with self._lock:
            self._flush()
            if not self._waiting and try_send(self._socket, parts):
                return
            copies = [bytes(part) for part in parts]
            self._waiting.append((time.monotonic() + PATIENCE_S, copies))
            self._bytes += sum(map(len, copies))
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)
                self._thread.start()

    def close(self, linger_s: float | None) -> None:
        """Give the socket back, once the waiting messages have gone or the time is up."""
        if thread := self._thread:
            thread.join(linger_s)
            with self._lock:
                self._waiting.clear()
            thread.join()

    def _run(self) -> None:
        while self._thread is threading.current_thread():
            time.sleep(_RETRY_S)
            with self._lock:
                self._flush()
                if not self._waiting:
                    self._thread = None

    def _flush(self) -> None:
        while self._waiting:
            due, parts = self._waiting[0]
            if not try_send(self._socket, parts):
                if time.monotonic() < due and self._bytes <= _MAX_BYTES:
                    return
                send_past_full(self._socket, parts)
            self._waiting.popleft()
            self._bytes -= sum(map(len, parts))
