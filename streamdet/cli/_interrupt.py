"""Ending quietly on Ctrl-C, wherever it lands.

Inside an import or a compilation, KeyboardInterrupt may come out as another error, or be printed
and swallowed. So what counts is that the signal came, not what was raised.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn


@contextmanager
def quiet_interrupts() -> Iterator[None]:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second one does not wait for the clean-up
        raise KeyboardInterrupt

    def swallowed(event: Any) -> None:
        if isinstance(event.exc_value, KeyboardInterrupt):
            _leave()
        sys.__unraisablehook__(event)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # not in a background job
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = swallowed
    try:
        yield
    except BaseException as error:
        handled = isinstance(error, SystemExit) and error.code != 128 + signal.SIGINT
        if isinstance(error, KeyboardInterrupt) or (interrupted and not handled):
            _leave()
        raise


def _leave() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(128 + signal.SIGINT)  # an ordinary exit would wait for a thread that is compiling
