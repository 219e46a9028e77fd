"""`streamdet run`: the daemon."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.errors import InputError


def run(
    config: Annotated[Path | None, typer.Argument(help="The config file.")] = None,
    bank: Annotated[
        list[Path] | None, typer.Option(help="A bank; may be repeated. Replaces the config file.")
    ] = None,
    connect: Annotated[
        list[str] | None,
        typer.Option(help="The sender's address; may be repeated. [default: tcp://127.0.0.1:5555]"),
    ] = None,
    bind: Annotated[str | None, typer.Option(help="An address for senders to connect to.")] = None,
    socket: Annotated[
        str | None,
        typer.Option(help="sub, pull or router. [default: sub; router for imagezmq with --bind]"),
    ] = None,
    format: Annotated[
        str | None, typer.Option(help="streamdet (default), imagezmq, msgpack-numpy or image.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(help="Where to publish results. [default: tcp://127.0.0.1:5556]")
    ] = None,
    http: Annotated[
        str | None, typer.Option(help="Where to serve HTTP. [default: 127.0.0.1:9464]")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="[default: one for each core]")] = None,
    processes: Annotated[
        bool, typer.Option("--processes", help="Run the workers as processes, not as threads.")
    ] = False,
) -> None:
    """Run the daemon, from a config file or from --bank and the options after it.

    SIGHUP reloads the config and its banks. SIGTERM finishes the frames in hand and exits.
    """
    if config is None and not bank:
        raise InputError("give a config file, or --bank BANK --connect ADDRESS")
    options = bank, connect, bind, socket, format, output, http, workers, processes
    if config is not None and any(options):
        raise InputError(f"options cannot be mixed with a config file; set them in {config}")

    from streamdet.daemon.main import serve

    if config is not None:
        serve(config)

    from streamdet.transport import FRAMES_ADDRESS

    entry = _given(
        name="camera",
        connect=connect or (None if bind else FRAMES_ADDRESS),
        bind=bind,
        socket=socket or ("router" if bind and format == "imagezmq" else None),
        format=format,
    )
    serve(
        _given(
            workers=workers,
            processes=processes,
            banks=_banks(bank or []),
            inputs=[entry],
            output=_given(bind=output),
            http=_given(listen=http),
        )
    )


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _banks(paths: list[Path]) -> dict[str, dict[str, str]]:
    banks = {path.stem: {"path": str(path)} for path in paths}
    if len(banks) < len(paths):
        raise InputError("a bank is named after its file, and two --bank files have the same name")
    return banks
