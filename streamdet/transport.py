"""Opening ZeroMQ sockets safely: addresses, keepalive and CURVE keys."""

import os
import socket as unix
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import zmq
import zmq.auth
from zmq.utils import z85

from streamdet.errors import InputError

FRAMES_ADDRESS = "tcp://127.0.0.1:5555"
RESULTS_ADDRESS = "tcp://127.0.0.1:5556"
KEEPALIVE_S = 5
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)  # enum arithmetic is slow


@dataclass(frozen=True, slots=True)
class Keys:
    """One side of a CURVE link, as Z85 text. With no `server` key, this side is the server."""

    secret: bytes = field(repr=False)
    server: bytes | None = None

    @classmethod
    def load(cls, secret_key: str | Path, server_key: str | Path) -> "Keys":
        """A client's keys: its own `.key_secret` file and the server's `.key` file."""
        return cls(read_key(secret_key, secret=True), read_key(server_key))


def read_key(path: str | Path, *, secret: bool = False) -> bytes:
    """Read a key from a file that `streamdet keygen` or another ZeroMQ tool wrote."""
    try:
        key = zmq.auth.load_certificate(path)[secret]
        if key is not None and len(key) == 40 and len(z85.decode(key)) == 32:
            return key
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'no such file'}") from error
    except Exception as error:  # the parser and the decoder raise whatever they trip over
        raise InputError(f"{path}: not a key file; make one with `streamdet keygen`") from error
    wanted = "secret key; give the .key_secret file" if secret else "valid public key"
    raise InputError(f"{path}: holds no {wanted}")


@contextmanager
def new_socket(
    context: zmq.Context, kind: int, keys: Keys | None = None, keepalive_s: int = KEEPALIVE_S
) -> Iterator[zmq.Socket]:
    """Yield a socket to be set up and attached. It stays open unless that fails."""
    socket = context.socket(kind)
    try:
        socket.linger = 0
        # Keepalive finds a cut link. ZMTP heartbeats would too, but they abort the process
        # when the receive queue is full.
        socket.tcp_keepalive = 1
        socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = keepalive_s
        socket.tcp_keepalive_cnt = 3
        # Keepalive does not run while data is unacknowledged. This limit does, but Linux also
        # applies it to a reader that has only paused, which a lossless sender must wait for.
        if kind != zmq.PUSH:
            socket.tcp_maxrt = 4000 * keepalive_s
        socket.connect_timeout = 4000 * keepalive_s  # or a retry waits out the kernel's back-off
        if keys is not None:
            socket.curve_secretkey = keys.secret
            if keys.server is None:
                socket.curve_server = True
            else:
                socket.curve_publickey = zmq.curve_public(keys.secret)
                socket.curve_serverkey = keys.server
        yield socket
    except BaseException:
        socket.close()
        raise


def receive_message(socket: zmq.Socket) -> list[zmq.Frame]:
    """The parts of the next message, not copied; none if no message is waiting."""
    try:
        parts = [socket.recv(_NOBLOCK, copy=False)]
    except zmq.Again:
        return []
    while parts[-1].more:
        parts.append(socket.recv(copy=False))
    return parts


def try_send(socket: zmq.Socket, parts: Sequence[bytes | memoryview]) -> bool:
    """Returns False, having sent nothing, if the socket is full."""
    try:
        for part in parts[:-1]:
            socket.send(part, _MORE)
        socket.send(parts[-1], _NOBLOCK)
    except zmq.Again:
        return False
    return True


def send_past_full(socket: zmq.Socket, parts: Sequence[bytes | memoryview]) -> None:
    """Send to the subscribers that have room, on an XPUB socket that has `xpub_nodrop` set.

    ZeroMQ then passes the others over, with no further refusal, until they have caught up.
    """
    socket.xpub_nodrop = False
    try_send(socket, parts)
    socket.xpub_nodrop = True


def has_host_name(address: str) -> bool:
    """Whether connecting to `address` takes a look-up."""
    if not address.startswith("tcp://"):
        return False
    try:
        ip_address(address.removeprefix("tcp://").rpartition(":")[0].strip("[]"))
    except ValueError:
        return True
    return False


def numeric_addresses(address: str) -> list[str]:
    """`address` with each of its host's IP addresses, those of IPv4 first. Raises OSError."""
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    try:
        answers = unix.getaddrinfo(host, None, type=unix.SOCK_STREAM)
    except UnicodeError:
        raise OSError("not a valid host name") from None
    found = sorted({(":" in str(place[0]), place[0]) for *_, place in answers})
    return [f"tcp://[{ip}]:{port}" if ipv6 else f"tcp://{ip}:{port}" for ipv6, ip in found]


def attach(socket: zmq.Socket, address: str, *, bind: bool) -> str:
    """Bind or connect, and return the address with any wildcard port filled in."""
    socket.ipv6 = address.startswith("tcp://[")
    if not bind and has_host_name(address):
        with suppress(OSError):  # ZeroMQ goes on asking, as the host may yet come up
            socket.ipv6 = numeric_addresses(address)[0].startswith("tcp://[")
    try:
        if not bind:
            socket.connect(address)
            return address
        if address.startswith("ipc://"):
            _check_ipc_is_free(address)
        socket.bind(address.replace("tcp://localhost:", "tcp://127.0.0.1:"))
    except zmq.ZMQError as error:
        remedy = (
            "stop what is bound there, or choose another address"
            if error.errno == zmq.EADDRINUSE
            else f"an address looks like {FRAMES_ADDRESS} or ipc:///run/frames"
        )
        verb = "bind" if bind else "connect to"
        raise InputError(
            f"cannot {verb} {address}: {zmq.strerror(error.errno or 0)}; {remedy}"
        ) from error
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def _check_ipc_is_free(address: str) -> None:
    """ZeroMQ deletes whatever is at the path that it binds, even another daemon's socket."""
    path = Path(address.removeprefix("ipc://"))
    if not os.path.exists(path):
        return
    with unix.socket(unix.AF_UNIX) as probe:
        probe.settimeout(1)
        if not path.is_socket() or probe.connect_ex(str(path)) == 0:
            raise zmq.ZMQError(zmq.EADDRINUSE)
