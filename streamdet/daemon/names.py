"""Looking host names up on threads of our own.

ZeroMQ would do it on its one I/O thread, where a slow answer stalls every socket.
"""

import threading
import time
from concurrent.futures import Future

from streamdet.transport import numeric_addresses

AGAIN_AFTER_S = 1.0


class NameLookup:
    """Offers a name's addresses in turn. Ask only while not connected: each offer is a look-up."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._answer: Future[list[str]] | None = None
        self._ask_at = 0.0
        self._turn = -1

    def next_address(self) -> str | None:
        """An address to try now, or None for the time being. Raises OSError if there is none."""
        if self._answer is None and time.monotonic() >= self._ask_at:
            self._answer = Future()
            threading.Thread(target=self._ask, args=(self._answer,), daemon=True).start()
        if self._answer is None or not self._answer.done():
            return None
        answer, self._answer = self._answer, None
        self._ask_at = time.monotonic() + AGAIN_AFTER_S
        addresses = answer.result()
        self._turn += 1
        return addresses[self._turn % len(addresses)]

    def _ask(self, answer: "Future[list[str]]") -> None:
        try:
            answer.set_result(numeric_addresses(self._address))
        except OSError as error:
            answer.set_exception(error)
