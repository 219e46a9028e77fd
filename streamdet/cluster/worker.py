"""The Ray actor: one worker, on whichever node Ray put it."""

import time
from importlib.metadata import version

import msgpack
import numpy as np
import ray

from streamdet.bank import Bank
from streamdet.cluster import messages
from streamdet.daemon.processing import FrameProcessor
from streamdet.detection.detector import Detector


class Worker:
    """Frames, loading and pings each have a thread, so that none waits for another."""

    def __init__(self) -> None:
        import streamdet.media.images  # noqa: F401  or the first encoded frame would wait for it

        self._banks: dict[str, Bank] = {}
        self._detectors: dict[tuple[Bank, bool], Detector] = {}
        self._processors: dict[bytes, FrameProcessor] = {}

    @ray.method(concurrency_group="ping")
    def ping(self) -> bytes:
        """This worker's node and version."""
        return msgpack.packb([ray.get_runtime_context().get_node_id(), version("streamdet")])

    @ray.method(concurrency_group="load")
    def load(self, manifest: bytes, *new_banks: bytes) -> None:
        """Hold exactly the manifest's recipes from now on. If this fails, the old ones stay."""
        recipes, hashes, new_hashes = msgpack.unpackb(manifest)
        banks = self._banks | dict(zip(new_hashes, map(Bank.from_bytes, new_banks), strict=True))
        detectors: dict[tuple[Bank, bool], Detector] = {}
        processors = {}
        for key, packed in recipes:
            recipe, exhaustive = messages.unpack_recipe(packed, banks)
            own = {}
            for bank in recipe.banks.values():
                kind = bank, exhaustive
                if not (detector := detectors.get(kind) or self._detectors.get(kind)):
                    detector = Detector(bank, exhaustive=exhaustive)
                    detector.warm_up()
                own[bank.content_hash] = detectors[kind] = detector
            processors[key] = FrameProcessor(recipe, own)
        self._banks = {content_hash: banks[content_hash] for content_hash in hashes}
        self._detectors, self._processors = detectors, processors

    def process(self, *parts: bytes) -> bytes:
        start = time.perf_counter()
        try:
            key, frame, offline = messages.unpack_frame(parts)
            processor = self._processors[key]
            if offline is None:
                outcome = processor.process(frame)
            else:
                pixels = frame.payload if offline.decoded else processor.recipe.pixels(frame)
                outcome = processor.detect(np.asarray(pixels), best=offline.best)
            return messages.pack_outcome(outcome, time.perf_counter() - start)
        except Exception as error:
            return messages.pack_error(error)


WorkerActor = ray.remote(  # type: ignore[call-overload]
    num_cpus=1,
    scheduling_strategy="SPREAD",
    concurrency_groups={"load": 1, "ping": 1},
    allow_out_of_order_execution=True,  # or frames would wait while a new bank crosses the network
    enable_task_events=False,
)(Worker)
