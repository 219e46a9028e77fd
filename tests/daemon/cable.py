import ctypes
import fcntl
import select
import socket
import struct
import termios
import threading
from contextlib import suppress

from tests.daemon.harness import wait_until

SO_ATTACH_FILTER = 26


class Cable:
    """A TCP relay on loopback whose present connection can be made to lose every packet."""

    def __init__(self, port, far_port):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._far = ("127.0.0.1", far_port)
        self._ends, self._cut = {}, []
        self._running = self._accepting = True
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def _relay(self):
        while self._running:
            watched = [self._listener] * self._accepting + list(self._ends)
            for ready in select.select(watched, [], [], 0.05)[0]:
                if ready is self._listener:
                    near, far = ready.accept()[0], socket.create_connection(self._far)
                    self._ends |= {near: far, far: near}
                elif ready in self._ends and (data := ready.recv(65536)):
                    self._ends[ready].sendall(data)

    def cut(self, for_good=False):
        """Have the kernel discard whatever comes to these sockets: no answer, and no reset."""
        drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
        self._accepting = not for_good
        self._cut, self._ends = list(self._ends), {}
        for end in self._cut:
            # Unacknowledged bytes would be sent again, and the link would not be silent.
            wait_until(lambda end=end: fcntl.ioctl(end, termios.TIOCOUTQ, bytes(4)) == bytes(4))
            program = struct.pack("HP", 1, ctypes.addressof(drop_all))
            end.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def close(self):
        self._running = False
        self._thread.join()
        for end in (self._listener, *self._ends, *self._cut):
            with suppress(OSError):
                end.close()
