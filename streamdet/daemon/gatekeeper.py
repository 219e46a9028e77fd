"""The ZeroMQ context that the daemon's sockets share, and who may connect to them."""

from typing import Protocol
from weakref import WeakValueDictionary

import zmq
from zmq.utils import z85


class Guarded(Protocol):
    allowed: frozenset[bytes]  # clients' public keys


class Gatekeeper:
    """Answers ZeroMQ's question of whether a CURVE client may come in (ZAP, RFC 27).

    Without it every client that knows the server's public key is let in, so it must be open for
    as long as any link is.
    """

    def __init__(self) -> None:
        self.context = context = zmq.Context()
        context.set(zmq.MAX_SOCKETS, context.get(zmq.SOCKET_LIMIT))  # the default is 1,023
        self.links: WeakValueDictionary[bytes, Guarded] = WeakValueDictionary()  # by ZAP domain
        self.socket = context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")

    def answer(self) -> None:
        version, request, domain, _, _, mechanism, *credentials = self.socket.recv_multipart()
        link = self.links.get(domain)
        admit = link and mechanism == b"CURVE" and z85.encode(credentials[0]) in link.allowed
        status = [b"200", b"OK"] if admit else [b"400", b"key not allowed"]
        self.socket.send_multipart([version, request, *status, b"", b""])
