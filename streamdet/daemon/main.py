"""The daemon as a process. Light to import, so that signals are caught before the slow start."""

import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn

from streamdet.cores import leave_cores_to_workers


def serve(config: Path | dict[str, Any]) -> NoReturn:
    """Run the daemon on a config file, or on the table that `run`'s options make, and exit."""
    signals: SimpleQueue[int] = SimpleQueue()  # the one queue that is safe in a signal handler
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.put(number))
    leave_cores_to_workers()
    # Each address takes several descriptors, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    from streamdet.config.loading import load_config, parse_config
    from streamdet.daemon.app import Daemon

    if isinstance(config, Path):
        daemon = Daemon(lambda: load_config(config))
    else:
        daemon = Daemon(lambda: parse_config(config, Path.cwd(), "the options"))
    status = daemon.run(signals)
    sys.stderr.flush()
    os._exit(status)  # an ordinary exit can hang on, or crash under, a worker that is stuck in C
