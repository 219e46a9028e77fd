"""The Ray actor: one worker, on whichever node Ray put it."""

import threading
from importlib.metadata import version

import msgpack
import ray

from streamdet.bank import Bank
from streamdet.processing.processor import Detectors, FrameProcessor, detectors_for
from streamdet.workers.ray import messages

# A frame waits this long for the one before it, and then runs beside it: that one may be slow.
_TURN_S = 0.02


class Worker:
    """Frames, loading and pings have threads of their own, so that none waits for another."""

    def __init__(self) -> None:
        self._banks: dict[str, Bank] = {}
        self._detectors: Detectors = {}
        self._processors: dict[bytes, FrameProcessor] = {}
        self._turn = threading.Lock()

    @ray.method(concurrency_group="ping")
    def ping(self) -> bytes:
        """This worker's node and version."""
        return msgpack.packb([ray.get_runtime_context().get_node_id(), version("streamdet")])

    @ray.method(concurrency_group="load")
    def load(self, manifest: bytes, *new_banks: bytes) -> None:
        """Hold exactly the manifest's settings from now on. If this fails, the old ones stay."""
        packed, hashes, new_hashes = msgpack.unpackb(manifest)
        banks = self._banks | dict(zip(new_hashes, map(Bank.from_bytes, new_banks), strict=True))
        inputs = {key: messages.unpack_settings(entry, banks) for key, entry in packed}
        detectors = detectors_for(inputs.values(), self._detectors)
        for new in detectors.keys() - self._detectors.keys():
            detectors[new].warm_up()
        processors = {key: FrameProcessor(settings, detectors) for key, settings in inputs.items()}
        self._banks = {content_hash: banks[content_hash] for content_hash in hashes}
        self._detectors, self._processors = detectors, processors

    def process(self, *parts: bytes) -> bytes:
        alone = self._turn.acquire(timeout=_TURN_S)
        try:
            key, frame = messages.unpack_frame(parts)
            return messages.pack_findings(self._processors[key].process(frame))
        except Exception as error:
            return messages.pack_error(error)
        finally:
            if alone:
                self._turn.release()


WorkerActor = ray.remote(  # type: ignore[call-overload]
    num_cpus=1,
    max_concurrency=messages.DEPTH + 1,
    scheduling_strategy="SPREAD",
    concurrency_groups={"load": 1, "ping": 1},
    allow_out_of_order_execution=True,  # or frames would wait while a new bank crosses the network
    enable_task_events=False,
)(Worker)
