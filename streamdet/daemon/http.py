"""A small read-only HTTP server. Whoever has something to show adds a route."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from streamdet.errors import InputError
from streamdet.logs import Throttle, log

MAX_CONNECTIONS = 64  # each has a thread
TIMEOUT_S = 10


@dataclass(frozen=True, slots=True)
class Request:
    path: str
    query: Mapping[str, str]
    headers: Message


@dataclass(frozen=True, slots=True)
class Response:
    body: bytes | Iterable[bytes]  # an iterable is sent piece by piece, until the client leaves
    status: int = 200
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


Route = Callable[[Request], Response]


class HttpServer(socketserver.ThreadingTCPServer):
    """Serves GET and HEAD for the paths in `routes`, which may be added to at any time."""

    allow_reuse_address = daemon_threads = True
    block_on_close = False
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, listen: str, routes: Mapping[str, Route]) -> None:
        host, _, port = listen.rpartition(":")
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        try:
            super().__init__((host.strip("[]"), int(port)), _Handler)
        except OSError as error:
            raise InputError(
                f"http.listen: cannot listen on {listen}: {error.strerror}; choose another address"
            ) from error
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)  # one that can be opened
        self.url = f"http://{host}:{self.server_address[1]}"
        self.routes = dict(routes)
        self.throttle = Throttle()
        self.thread = threading.Thread(
            target=self.serve_forever, args=(0.2,), name="http", daemon=True
        )
        self._open: dict[Any, None] = {}  # connections, oldest first

    def process_request(self, request: Any, client_address: Any) -> None:
        # The oldest gives way, so that idle connections cannot lock a health check out.
        for old in list(self._open)[: -MAX_CONNECTIONS + 1]:
            with suppress(OSError):
                old.shutdown(socket.SHUT_RDWR)
        self._open[request] = None
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._open.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("http: the connection from %s failed", client_address[0], exc_info=True)

    def stop(self) -> None:
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    server_version, sys_version = "streamdet", ""
    timeout = TIMEOUT_S
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        response = self._respond()
        self.send_response(response.status)
        headers = {
            "Content-Type": response.content_type,
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            **response.headers,
        }
        if isinstance(response.body, bytes):
            headers["Content-Length"] = str(len(response.body))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            for piece in [response.body] if isinstance(response.body, bytes) else response.body:
                self.wfile.write(piece)

    do_HEAD = do_GET

    def _respond(self) -> Response:
        path, _, query = self.path.partition("?")
        if (route := self.server.routes.get(path)) is None:
            return Response(f"not found; try {', '.join(self.server.routes)}\n".encode(), 404)
        try:
            return route(Request(path, dict(parse_qsl(query)), self.headers))
        except Exception as error:
            self.server.throttle.warn(path, lambda: f"http: {path} failed", error)
            return Response(b"internal error\n", 500)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("http: %s %r", self.client_address[0], format % args)
