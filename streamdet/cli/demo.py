"""`streamdet demo`"""

import signal
import time
from typing import Annotated

import typer

from streamdet.cli._streams import print_line, say, stop_requests
from streamdet.cores import leave_cores_to_workers


def demo(
    seconds: Annotated[
        float, typer.Option(min=0, metavar="N", help="How long the sensor runs; 0 until Ctrl-C.")
    ] = 30,
) -> None:
    """Train on simulated targets, then watch the real daemon find them. Needs no files."""
    leave_cores_to_workers()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too cleans up
    say("Training on simulated targets (a first run also compiles the detector)...")
    started = time.monotonic()

    from streamdet import simulator
    from streamdet.client import FramePublisher, ResultSubscriber
    from streamdet.demo.daemon import running_daemon
    from streamdet.demo.session import RATE_HZ, Session
    from streamdet.demo.training import train_on_simulator

    bank = train_on_simulator()
    say(
        f"Learnt to find {', '.join(simulator.TARGETS)} and to ignore "
        f"{', '.join(simulator.CONFUSERS)} in {time.monotonic() - started:.1f} s. "
        "Starting the daemon..."
    )
    rows, cols = simulator.SHAPE
    try:
        with (
            FramePublisher("tcp://127.0.0.1:*", source="simulator") as frames,
            running_daemon(bank, frames.address) as daemon,
            ResultSubscriber(daemon.results_address) as results,
            stop_requests() as stopped,
        ):
            if not (frames.wait_for_peer(30) and results.wait_for_peer(30)):
                raise ChildProcessError("the daemon cannot be reached over loopback")
            print_line(f"Live page: {daemon.page_url}".encode())
            span = f"for {seconds:g} s; Ctrl-C ends it sooner" if seconds else "until Ctrl-C"
            say(f"Sending {cols}×{rows} frames, {RATE_HZ} a second, {span}.")
            session = Session(frames, results)
            for line in session.run(
                seconds, lambda: stopped() or daemon.process.poll() is not None
            ):
                print_line(line.encode())
            print_line(f"\n{session.score.summary()}".encode())
            if daemon.process.poll() is not None and not stopped():
                raise ChildProcessError("the daemon ended early")
    except ChildProcessError as error:
        say(f"streamdet: {error}")
        raise typer.Exit(1) from None
