"""Signals as a queue. Light to import, so that they are caught before the slow start-up."""

import signal
from queue import SimpleQueue


def catch_signals() -> "SimpleQueue[int]":
    caught: SimpleQueue[int] = SimpleQueue()  # the one queue that is safe in a signal handler
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: caught.put(number))
    return caught
