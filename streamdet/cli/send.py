"""`streamdet send`"""

import signal
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._streams import SecretKey, ServerKey, link, say
from streamdet.errors import InputError


def send(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[INPUT]...", help="Images, folders, videos, .npy or recordings."),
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
    from itertools import chain

    from streamdet.client import FramePublisher
    from streamdet.media.video import camera_frames
    from streamdet.offline.playback import file_items, play
    from streamdet.offline.reading import Faults, list_files
    from streamdet.wire.frames import check_source

    if bool(inputs) == (camera is not None):
        raise InputError("name the files to send, or --camera N, but not both")
    options = link(bind, connect, secret_key, server_key)
    options |= {"source": check_source(source)}
    options |= {"socket": "push", "backlog": 8} if push else {}
    faults, sent = Faults(), 0
    files = list_files(inputs or [], faults)
    items = file_items(files, faults, loop) if camera is None else camera_frames(camera)
    first = next(items, None)  # before waiting for a reader, so that a wrong path shows at once
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if first is not None:
            with FramePublisher(**options) as publisher:
                say(f"Sending on {publisher.address} as soon as a reader is there")
                publisher.wait_for_peer()
                # A camera's first frame has gone stale meanwhile.
                for _ in play(chain([first] if files else [], items), publisher, rate, faults):
                    sent += 1
    except KeyboardInterrupt:
        pass
    say(f"Sent {sent:,} frames")
    faults.check()
