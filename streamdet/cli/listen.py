"""`streamdet listen`"""

from typing import Annotated

import typer

from streamdet.cli._streams import (
    Count,
    Pull,
    Seconds,
    SecretKey,
    ServerKey,
    arrivals,
    link,
    print_line,
    say,
)
from streamdet.errors import InputError


def listen(
    connect: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Default: tcp://127.0.0.1:5556.")
    ] = None,
    bind: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="For a daemon whose output connects.")
    ] = None,
    source: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this source; may be repeated.")
    ] = None,
    pull: Pull = False,
    count: Count = None,
    seconds: Seconds = None,
    secret_key: SecretKey = None,
    server_key: ServerKey = None,
) -> None:
    """Print a daemon's results as JSON Lines."""
    from streamdet.client import ResultSubscriber
    from streamdet.wire.frames import check_source
    from streamdet.wire.results import result_json

    if pull and source:
        raise InputError("--pull with --source would discard other sources' results; drop one")
    options = link(bind, connect, secret_key, server_key)
    options |= {"socket": "pull" if pull else "sub"}
    with ResultSubscriber(sources=map(check_source, source or ()), **options) as results:
        say(f"Listening on {results.address}")
        silence = "No results yet. Is the daemon's output at this address, and has it frames?"
        lost = 0
        for result in arrivals(results.receive, count, seconds, silence):
            if results.lost > lost:
                say(f"streamdet: {results.lost - lost:,} results were lost on the way here")
                lost = results.lost
            print_line(result_json(result))
