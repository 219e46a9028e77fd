"""The daemon's sockets: one for each address, watched and revived."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import zmq
from zmq.utils.monitor import recv_monitor_message

from streamdet.config.schema import InputConfig, LimitsConfig, OutputConfig, SocketConfig
from streamdet.daemon.gatekeeper import Gatekeeper
from streamdet.daemon.names import NameLookup
from streamdet.errors import InputError
from streamdet.logs import Throttle
from streamdet.transport import Keys, attach, has_host_name, new_socket, receive_message, try_send

# Messages that ZeroMQ holds for each sender. Few, as the receiver moves them to our own queue at
# once, where they are counted in bytes and the stalest goes first.
RECEIVE_BACKLOG = 16
# If an ipc sender closes while this backlog is full, ZeroMQ discards what the kernel still holds.
IPC_RECEIVE_BACKLOG = 1000
# A message this much over the limit is still read, and so counted, before it is refused.
OVERSIZE_MARGIN_BYTES = 2**20
REDIAL_S = 0.5

_KINDS = {"sub": zmq.SUB, "pull": zmq.PULL, "router": zmq.ROUTER, "pub": zmq.XPUB, "push": zmq.PUSH}
_PARTNERS = {"sub": "PUB", "pull": "PUSH", "router": "REQ or DEALER", "pub": "SUB", "push": "PULL"}
OPENED = zmq.EVENT_ACCEPTED | zmq.EVENT_CONNECTED
_WATCHED = (
    OPENED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_CONNECT_RETRIED
)
_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)  # enums are slow


@dataclass(frozen=True, slots=True)
class LinkSpec:
    """All that is fixed once a socket is open. A reload keeps a link whose spec is unchanged."""

    owner: str  # for the log
    socket: str
    address: str
    bind: bool
    keys: Keys | None
    keepalive_s: int
    max_message_bytes: int
    topics: tuple[str, ...] = ()

    def collides_with(self, other: "LinkSpec") -> bool:
        def place(address: str) -> str:
            return address.rpartition(":")[2]  # the port or the path

        return self.bind and other.bind and place(self.address) == place(other.address)


def input_specs(config: InputConfig, limits: LimitsConfig) -> list[LinkSpec]:
    size = limits.max_frame_bytes + OVERSIZE_MARGIN_BYTES
    topics = tuple(config.topics) if config.socket == "sub" else ()
    return _specs(f"input {config.name!r}", config.socket, config, size, topics)


def output_spec(config: OutputConfig) -> LinkSpec:
    return _specs("output", config.socket, config, 4096, ())[0]  # it reads only subscriptions


def _specs(
    owner: str, socket: str, config: SocketConfig, size: int, topics: tuple[str, ...]
) -> list[LinkSpec]:
    keys = Keys(config.curve.secret_key, config.curve.server_key) if config.curve else None
    return [
        LinkSpec(owner, socket, address, bool(config.bind), keys, config.keepalive_s, size, topics)
        for address in config.bind or config.connect
    ]


def allowed_keys(config: SocketConfig) -> frozenset[bytes]:
    return frozenset(config.curve.allowed_keys if config.curve else ())


def _readable(socket: zmq.Socket) -> bool:
    return bool(cast(int, socket.get(_EVENTS)) & _POLLIN)


class _Peers:
    """Tells admitted connections from others, though a handshake's event names no connection."""

    def __init__(self) -> None:
        self._admitted: set[int] = set()
        self._unsure: set[int] = set()
        self._successes = 0  # among the unsure

    @property
    def count(self) -> int:
        return len(self._admitted) + self._successes

    @property
    def descriptors(self) -> set[int]:
        return self._admitted | self._unsure

    def opened(self, descriptor: int) -> None:
        self._unsure.add(descriptor)

    def admitted(self) -> None:
        self._successes += 1
        self._settle()

    def closed(self, descriptor: int) -> bool:
        """Returns whether that connection had been admitted."""
        was_admitted = descriptor in self._admitted
        self._admitted.discard(descriptor)
        self._unsure.discard(descriptor)
        self._settle()
        return was_admitted

    def _settle(self) -> None:
        if self._successes >= len(self._unsure):
            self._admitted |= self._unsure
            self._unsure, self._successes = set(), 0


class Link:
    """A socket at one address. For one thread at a time."""

    def __init__(
        self, spec: LinkSpec, allowed: frozenset[bytes], gate: Gatekeeper, patience_s: float = 0
    ) -> None:
        """`patience_s` is for an address that was just given up: ZeroMQ frees it a little later."""
        self.spec, self.allowed = spec, allowed
        self.disconnects = self.refusals = self.resets = 0
        self._peers = _Peers()
        self._key_refused = self._was_admitted = False
        named = not spec.bind and has_host_name(spec.address)
        self._lookup = NameLookup(spec.address) if named else None
        self._endpoint: str | None = None  # where the socket is attached, if anywhere
        self._dialling = not spec.bind  # ZeroMQ has failed to connect, or has not been asked to
        self._redial_at: float | None = None
        self._throttle = Throttle()
        try:
            self.address = self._open(gate, patience_s)
        except zmq.ZMQError as error:
            remedy = "raise the limit on open files (ulimit -n)"
            raise InputError(f"{spec.owner}: cannot open a socket: {error}; {remedy}") from error

    def _open(self, gate: Gatekeeper, patience_s: float) -> str:
        spec = self.spec
        with new_socket(
            gate.context, _KINDS[spec.socket], spec.keys, spec.keepalive_s
        ) as self.socket:
            self.socket.maxmsgsize = spec.max_message_bytes
            self._configure()
            token = uuid.uuid4().hex
            if spec.keys and spec.keys.server is None:
                self.socket.zap_domain = token.encode()
                gate.links[token.encode()] = self
            # With no limit on unread events: at a limit, ZeroMQ's I/O thread would wait.
            self.socket.monitor(f"inproc://monitor-{token}", _WATCHED)
            with new_socket(gate.context, zmq.PAIR) as self._monitor:
                self._monitor.rcvhwm = 0
                self._monitor.connect(f"inproc://monitor-{token}")
                try:
                    if not self._lookup:
                        self._endpoint = self._attach_within(patience_s)
                except InputError as error:
                    self.socket.disable_monitor()
                    raise InputError(f"{spec.owner}: {error}") from error
        return self._endpoint or spec.address

    def _configure(self) -> None:
        ipc = self.spec.address.startswith("ipc://")
        self.socket.rcvhwm = IPC_RECEIVE_BACKLOG if ipc else RECEIVE_BACKLOG
        for topic in self.spec.topics:
            self.socket.subscribe(topic)

    def _attach_within(self, patience_s: float) -> str:
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            with suppress(InputError):
                return attach(self.socket, self.spec.address, bind=self.spec.bind)
            time.sleep(0.002)
        return attach(self.socket, self.spec.address, bind=self.spec.bind)

    @property
    def peers(self) -> int:
        """Peers that were let in."""
        return self._peers.count

    @property
    def readable(self) -> bool:
        return _readable(self.socket)

    def receive(self) -> list[memoryview] | None:
        """The next message, not copied, or None if none is waiting."""
        return [part.buffer for part in receive_message(self.socket)] or None

    def send(self, parts: Sequence[bytes | memoryview]) -> bool:
        """Returns False, having sent nothing, if the socket is full."""
        return try_send(self.socket, parts)

    def allow(self, keys: frozenset[bytes]) -> None:
        """Replace the allowed keys. If any is withdrawn, every peer has to connect again."""
        withdrawn, self.allowed = self.allowed - keys, keys
        if withdrawn:
            self._hang_up()

    def tend(self) -> None:
        """Read the socket's events, and attach it if it has no address or ZeroMQ has given up."""
        self._read_events()
        # Asking also lets an idle socket clear up after its peers.
        if self.readable:
            return  # hanging up would discard what is unread
        if self._redial_at is not None and time.monotonic() >= self._redial_at:
            self.resets += 1
            if self._was_admitted:
                self._warn("a message was over limits.max_frame_bytes; connecting again")
            self._hang_up()
        try:
            address = self._next_address()
            if address and address != self._endpoint:
                self._hang_up()
                self._endpoint = attach(self.socket, address, bind=self.spec.bind)
                self._dialling = False
        except InputError as error:
            self._warn(str(error))

    def _next_address(self) -> str | None:
        if self._lookup is None:
            return self._endpoint or self.address
        try:
            return self._lookup.next_address() if self._dialling else None
        except OSError as error:
            raise InputError(f"cannot look the host up: {error.strerror or error}") from error

    def _hang_up(self) -> None:
        if self._endpoint:
            with suppress(zmq.ZMQError):
                (self.socket.unbind if self.spec.bind else self.socket.disconnect)(self._endpoint)
        self._peers = _Peers()
        self._endpoint, self._redial_at, self._dialling = None, None, not self.spec.bind

    def _read_events(self) -> None:
        while _readable(self._monitor):
            message = recv_monitor_message(self._monitor)
            self._note(int(message["event"]), message["value"])

    def _note(self, event: int, descriptor: int) -> None:
        if event & OPENED:
            self._peers.opened(descriptor)
            self._dialling = False
        elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._peers.admitted()
        elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            self._key_refused = True
        elif event == zmq.EVENT_CONNECT_RETRIED:
            self._redial_at, self._dialling = None, True
        elif event == zmq.EVENT_DISCONNECTED:
            self._was_admitted = self._peers.closed(descriptor)
            if self._was_admitted:
                self.disconnects += 1
            else:
                self._note_refusal()
            # After an ordinary loss ZeroMQ announces a retry at once. After a protocol error,
            # such as an oversize message, it never tries again.
            if self._endpoint and not self.spec.bind:
                self._redial_at = time.monotonic() + REDIAL_S

    def _note_refusal(self) -> None:
        self.refusals += 1
        if self._key_refused:
            self._warn("a handshake failed: the client's key is not allowed")
        else:
            socket = self.spec.socket
            self._warn(
                f'a handshake failed: a "{socket}" socket needs a {_PARTNERS[socket]} peer, '
                f"{'with matching' if self.spec.keys else 'without'} CURVE keys"
            )
        self._key_refused = False

    def _warn(self, text: str, detail: str = "") -> None:
        spec = self.spec
        self._throttle.warn(text, lambda: f"{spec.owner} at {spec.address}: {text}{detail}")

    def begin_closing(self) -> None:
        """Go on reading after this, until `ready_to_close` or out of patience."""

    @property
    def ready_to_close(self) -> bool:
        return True

    def close(self, linger_s: float = 0) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self._monitor.close(0)
            self.socket.close(round(1000 * max(linger_s, 0)))
