"""The kernel's view of a connection that ZeroMQ holds.

ZeroMQ does not say how much of what it was given has reached a peer, or which peer has stopped
reading. Linux does. On other systems `borrow` gives nothing.
"""

import fcntl
import os
import select
import socket
import struct
import sys
import termios
import time
from contextlib import suppress

# From `struct tcp_info`: unanswered probes, unacknowledged segments, and the milliseconds since
# data was last sent and since it was last acknowledged.
_TCP_INFO = struct.Struct("3xB20xI16xI8xI")


class Connection:
    """Has a descriptor of its own, so it can still be asked once ZeroMQ has closed the other."""

    def __init__(self, own: socket.socket) -> None:
        self._socket = own
        self.peer = "this machine" if own.family == socket.AF_UNIX else str(own.getpeername()[0])
        self.full = False  # the kernel takes no more, so ZeroMQ may hold some too; as of `check`
        self._answered_at = time.monotonic()

    @classmethod
    def borrow(cls, descriptor: int) -> "Connection | None":
        """None if the connection has ended already."""
        if sys.platform == "linux":
            with suppress(OSError):
                copy = os.dup(descriptor)
                try:
                    own = socket.socket(fileno=copy)
                except OSError:
                    os.close(copy)
                    raise
                return cls(own)
        return None

    @property
    def unacknowledged_bytes(self) -> int:
        try:
            return int.from_bytes(
                fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)), sys.byteorder
            )
        except OSError:
            return 0

    @property
    def ended(self) -> bool:
        return bool(self._events() & ~select.POLLOUT)

    def _events(self) -> int:
        poll = select.poll()
        poll.register(self._socket, select.POLLOUT | select.POLLRDHUP)
        return sum(mask for _, mask in poll.poll(0))

    def check(self) -> float:
        """Bring `full` up to date, and return for how many seconds the peer has owed an answer.

        A peer that has stopped reading still answers. One behind a cut link does not.
        """
        if not (events := self._events()) & ~select.POLLOUT:  # a broken one counts as writable
            self.full = not events
        try:
            info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            probes, segments, sent_ms, acknowledged_ms = _TCP_INFO.unpack(info)
        except (OSError, struct.error):  # not TCP, or a sandbox that does not tell
            return 0.0
        now = time.monotonic()
        owing = probes > 1 or (segments and sent_ms < acknowledged_ms)
        self._answered_at = max(self._answered_at, now - acknowledged_ms / 1000) if owing else now
        return now - self._answered_at

    def cut(self) -> None:
        """End the connection. ZeroMQ notices, and lets the peer go."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def cork(self) -> None:
        """Have what is written next leave in one packet with the connection's end."""
        with suppress(OSError):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)

    def close(self) -> None:
        self._socket.close()
