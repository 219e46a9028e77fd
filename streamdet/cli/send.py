"""`streamdet send`"""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._streams import SecretKey, ServerKey, link, say
from streamdet.errors import InputError


def send(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Images, folders, videos, .npy or recordings; or a camera's rtsp:// address.",
        ),
    ] = None,
    camera: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Send this machine's camera N instead.")
    ] = None,
    bind: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Default: tcp://127.0.0.1:5555.")
    ] = None,
    connect: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="For a daemon whose input binds.")
    ] = None,
    push: Annotated[
        bool, typer.Option("--push", help="For a pull input: wait for it, and lose nothing.")
    ] = False,
    rate: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="HZ",
            help="Frames a second; 0 for no limit. Default: 10, or a recording's own pace.",
        ),
    ] = None,
    source: Annotated[
        str, typer.Option(metavar="NAME", help="The frames' source. A recording keeps its own.")
    ] = "camera",
    loop: Annotated[bool, typer.Option("--loop", help="Repeat until stopped.")] = False,
    secret_key: SecretKey = None,
    server_key: ServerKey = None,
) -> None:
    """Publish files, a recording or a camera as frames."""
    from contextlib import ExitStack, closing, suppress
    from itertools import chain

    from streamdet.client import FramePublisher
    from streamdet.media.cameras import is_address, local_camera, network_camera
    from streamdet.offline.playback import file_items, forward, play
    from streamdet.offline.reading import Faults, list_files
    from streamdet.wire.frames import check_source

    inputs = inputs or []
    networked = any(map(is_address, inputs))
    if bool(inputs) == (camera is not None) or (networked and len(inputs) > 1):
        raise InputError("name the files to send, or one rtsp:// address, or --camera N")
    captures = None if camera is None else local_camera(camera)
    if networked:
        captures = network_camera(inputs[0], say, os.environ.get("STREAMDET_CAMERA_PASSWORD"))
    options = link(bind, connect, secret_key, server_key)
    options |= {"source": check_source(source)}
    options |= {"socket": "push", "backlog": 1 if captures else 8} if push else {}
    faults, sent = Faults(), 0
    items = file_items(list_files(map(Path, [] if captures else inputs), faults), faults, loop)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        # One frame is read before waiting for a reader, so that a wrong input shows at once.
        if captures:
            next(stack.enter_context(closing(captures)))
        elif (first := next(items, None)) is not None:
            items = chain([first], items)
        if captures or first is not None:
            publisher = stack.enter_context(FramePublisher(**options))
            say(f"Sending on {publisher.address} as soon as a reader is there")
            publisher.wait_for_peer()
            for _ in (
                forward(captures, publisher, rate)
                if captures
                else play(items, publisher, rate, faults)
            ):
                sent += 1
    say(f"Sent {sent:,} frames")
    faults.check()
