"""Idle workers, woken last in, first out."""

import threading


class Waiters:
    """Like `threading.Condition`, but `notify` wakes the thread that began to wait last.

    Under a light load one worker then takes every frame, and its buffers stay in the cache.
    Call each method with `lock` held.
    """

    def __init__(self, lock: threading.Lock) -> None:
        self._lock = lock
        self._asleep: list[threading.Lock] = []

    def wait(self, timeout_s: float | None) -> bool:
        """Returns False if the time ran out."""
        alarm = threading.Lock()
        alarm.acquire()
        self._asleep.append(alarm)
        self._lock.release()
        try:
            alarm.acquire(timeout=-1 if timeout_s is None else timeout_s)
        finally:
            self._lock.acquire()
        if timed_out := alarm in self._asleep:
            self._asleep.remove(alarm)
        return not timed_out

    def notify(self) -> None:
        if self._asleep:
            self._asleep.pop().release()

    def notify_all(self) -> None:
        while self._asleep:
            self.notify()
