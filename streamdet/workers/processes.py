"""Workers as processes, which do not take turns at Python's interpreter lock."""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from streamdet.errors import InputError
from streamdet.logs import Throttle
from streamdet.processing.processor import Findings, FrameProcessor
from streamdet.processing.settings import SearchSettings
from streamdet.workers.child import Child
from streamdet.workers.messages import StoredSettings, store_settings
from streamdet.workers.protocol import W, Work, WorkQueue
from streamdet.workers.threads import ThreadPool

_RETRY_S = 5.0  # after a process that could not start


class _Prepared(NamedTuple):
    here: FrameProcessor
    there: StoredSettings


class ProcessPool(ThreadPool):
    """The first worker and the spare ones search in this process. The others each have a child."""

    stages = ("transit",)

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._children: dict[int, Child] = {}  # by worker
        self._stored: WeakValueDictionary[bytes, StoredSettings] = WeakValueDictionary()
        self._loading, self._stopped = threading.Lock(), threading.Event()
        self._throttle = Throttle()

    def prepare(self, inputs: Mapping[str, SearchSettings]) -> dict[str, Any]:
        prepared = {}
        processors = super().prepare(inputs)  # first, so that the children find their kernels
        with self._loading, ThreadPoolExecutor(self.size, "loading") as threads:
            for name, settings in inputs.items():
                banks = {bank.content_hash: bank for bank in settings.banks.values()}
                entry = store_settings(settings, banks)
                prepared[name] = _Prepared(
                    processors[name], self._stored.setdefault(entry.key, entry)
                )
            list(threads.map(self._load, range(1, self.size)))
        return prepared

    def _load(self, index: int) -> None:
        """A new child is given no frame until it has every setting in use."""
        child = self._children.get(index)
        try:
            child = child if child and not child.end else Child()
        except OSError as error:
            raise InputError(f"cannot start a worker's process: {error.strerror}") from error
        child.load(list(self._stored.values()))
        self._children[index] = child

    def _take(self, index: int, queue: WorkQueue[W]) -> W | None:
        while (child := self._children.get(index)) and child.end and not self._stopped.is_set():
            self._warn(f"{child.end}; starting another")
            try:
                with self._loading:
                    self._load(index)
            except InputError as error:
                self._warn(str(error))
                self._stopped.wait(_RETRY_S)
        return super()._take(index, queue)

    def _search(self, index: int, job: Work) -> Findings:
        prepared: _Prepared = job.prepared
        if (child := self._children.get(index)) and not child.end:  # it may have died while idle
            return child.process(prepared.there.key, job.frame)
        return prepared.here.process(job.frame)

    def _warn(self, text: str) -> None:
        self._throttle.warn(text, lambda: text)

    def stop(self, timeout_s: float) -> None:
        self._stopped.set()
        for child in list(self._children.values()):
            child.kill()
        super().stop(timeout_s)
