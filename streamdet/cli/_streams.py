"""What the commands that open a socket share."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TextIO, TypeVar

import typer

from streamdet.errors import InputError

T = TypeVar("T")

Pull = Annotated[
    bool,
    typer.Option("--pull", help="Read from a push socket. Takes messages from its other readers."),
]
Count = Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after N messages.")]
Seconds = Annotated[float | None, typer.Option(min=0, metavar="S", help="Stop after S seconds.")]
SecretKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="This side's .key_secret file, for CURVE.")
]
ServerKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The server's public .key file, for CURVE.")
]

_POLL_S = 0.1
_PATIENCE_S = 3


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_line(line: bytes, stdout: TextIO | None = None) -> None:
    """Write a result at once. End quietly if its reader, such as `head`, has gone."""
    stdout = stdout or sys.stdout
    try:
        stdout.buffer.write(line + b"\n")
        stdout.buffer.flush()
    except OSError as error:
        # Python would try the same bytes again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit from None
        raise InputError(f"the results cannot be written: {error.strerror}") from None


def link(
    bind: str | None, connect: str | None, secret_key: Path | None, server_key: Path | None
) -> dict[str, Any]:
    """A client's keyword arguments. With neither address, its own defaults hold."""
    from streamdet.client import Keys

    if bind and connect:
        raise InputError("give --bind or --connect, not both")
    if (secret_key is None) != (server_key is None):
        raise InputError("CURVE needs both --secret-key and --server-key")
    keys = Keys.load(secret_key, server_key) if secret_key and server_key else None
    address = bind or connect
    return {"keys": keys} | ({"address": address, "bind": bool(bind)} if address else {})


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Yield a test for whether Ctrl-C or SIGTERM has come, so that work ends between messages."""
    requests: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: requests.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(requests)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def arrivals(
    receive: Callable[[float], T | None], count: int | None, seconds: float | None, silence: str
) -> Iterator[T]:
    """Yield what comes until a limit or a request to stop. If nothing does, say `silence` once."""
    start, received = time.monotonic(), 0
    with stop_requests() as stopped:
        while received != count and not stopped():
            elapsed_s = time.monotonic() - start
            if seconds is not None and elapsed_s >= seconds:
                return
            if (message := receive(_POLL_S)) is not None:
                received += 1
                yield message
            elif silence and not received and elapsed_s > _PATIENCE_S:
                say(silence)
                silence = ""
