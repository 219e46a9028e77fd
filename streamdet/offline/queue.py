"""Hands a command's frames to a worker pool, and gives their findings back in order."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from streamdet.errors import InputError
from streamdet.offline.tasks import Task, in_order
from streamdet.processing.processor import Findings
from streamdet.wire.frames import Frame
from streamdet.workers.protocol import MAX_ATTEMPTS


@dataclass(eq=False)
class _Job:
    frame: Frame
    prepared: Any
    attempts: int = 0
    findings: "Future[Findings]" = field(default_factory=Future)


class TaskQueue:
    """A `WorkQueue` and a `WorkSink`. A frame whose worker is lost goes to another."""

    def __init__(self, prepared: Any) -> None:
        self._prepared = prepared
        self._changed = threading.Condition()
        self._waiting: deque[_Job] = deque()
        self._slots = 1
        self._closed = threading.Event()

    def search(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, "Future[Findings]"]]:
        """Yield each task with its findings, reading only as far ahead as keeps the pool busy."""
        return in_order(self._submit, tasks, lambda: 2 * self._slots)

    def _submit(self, task: Task) -> "Future[Findings]":
        job = _Job(task.frame, self._prepared)
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()
        return job.findings

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def resize(self, slots: int) -> None:
        self._slots = max(slots, 1)

    def take(self, timeout_s: float | None = None, *, spare: bool = False) -> _Job | None:
        if spare:  # results go out in one order, so no frame gains by passing another
            self._closed.wait(timeout_s)
            return None
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed.is_set(), timeout_s)
            return self._waiting.popleft() if self._waiting and not self._closed.is_set() else None

    def finish(self, job: _Job, findings: Findings) -> None:
        job.findings.set_result(findings)

    def fail(self, job: _Job, error: Exception) -> None:
        job.findings.set_exception(error)

    def lose(self, job: _Job) -> None:
        job.attempts += 1
        if job.attempts == MAX_ATTEMPTS:
            self.fail(job, InputError(f"{MAX_ATTEMPTS} workers were lost while searching it"))
            return
        with self._changed:
            self._waiting.appendleft(job)
            self._changed.notify()
