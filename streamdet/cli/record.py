"""`streamdet record`"""

from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._streams import Count, Pull, Seconds, SecretKey, ServerKey, arrivals, link, say


def record(
    file: Annotated[Path, typer.Argument(help="The recording to write, such as gate.sdrec.")],
    connect: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Default: tcp://127.0.0.1:5555.")
    ] = None,
    bind: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="For a sender that connects.")
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this source, in the streamdet format; may repeat."),
    ] = None,
    pull: Pull = False,
    count: Count = None,
    seconds: Seconds = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier recording.")] = False,
    secret_key: SecretKey = None,
    server_key: ServerKey = None,
) -> None:
    """Save a stream of frames, in any format, exactly."""
    from streamdet.client import MessageSubscriber
    from streamdet.errors import InputError
    from streamdet.offline.gaps import Gaps
    from streamdet.recording import RecordingWriter
    from streamdet.saving import RECORDING, check_output
    from streamdet.wire.frames import check_source
    from streamdet.wire.native import frame_topic

    if pull and source:
        raise InputError("--source works only by subscription; drop it, or --pull")
    if force and not (file.is_fifo() or file.is_char_device()):  # those hold nothing to lose
        check_output(file, RECORDING, [secret_key, server_key])
    topics = [frame_topic(check_source(name)) for name in source or ()]
    options = link(bind, connect, secret_key, server_key)
    options |= {"socket": "pull" if pull else "sub"}
    saved, gaps = 0, Gaps()
    with (
        MessageSubscriber(topics=topics or [b""], **options) as messages,
        RecordingWriter(file, overwrite=force) as recording,
    ):
        say(f"Recording {messages.address} to {file}; Ctrl-C stops")
        silence = "No frames yet. Is the sender at this address?"
        for parts in arrivals(messages.receive_parts, count, seconds, silence):
            recording.write(parts)
            gaps.see(parts)
            saved += 1
    say(f"Saved {saved:,} messages")
    if gaps.missing:
        say(f"streamdet: {gaps.missing:,} frames never arrived, as gaps in seq show")
