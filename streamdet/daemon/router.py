"""A `router` input, whose REQ senders wait for ever for an answer to each frame.

A request that is on its way when the socket closes is never answered. So before closing, answers
are held back until every sender waits for one; each then hears of the end with its answer, and
keeps its next request for whoever listens next.
"""

from streamdet.daemon.connections import Connection
from streamdet.daemon.links import Link

_LAST_ANSWERS_S = 0.5


class RouterLink(Link):
    _answered = False
    _held: list[list[memoryview]] | None = None  # the envelopes of unanswered requests

    def receive(self) -> list[memoryview] | None:
        """The next message without its envelope. A request is answered, however bad its frame."""
        if not (parts := super().receive()):
            return None
        # The sender's identity comes first. From REQ, an empty part then ends the envelope.
        start = next((i + 1 for i, part in enumerate(parts[:-1]) if not part.nbytes), 1)
        if start > 1:
            self._answered = True
            if self._held is None:
                self.send([*parts[:start], b"OK"])
            else:
                self._held.append(parts[:start])
        return parts[start:]

    def begin_closing(self) -> None:
        self._held = self._held or []

    @property
    def ready_to_close(self) -> bool:
        return not self._answered or len(self._held or ()) >= self.peers

    def close(self, linger_s: float = 0) -> None:
        if self.socket.closed:
            return
        self._read_events()
        for connection in filter(None, map(Connection.borrow, self._peers.descriptors)):
            connection.cork()
            connection.close()
        for envelope in self._held or ():
            self.send([*envelope, b"OK"])
        super().close(_LAST_ANSWERS_S)
