"""What a worker in another process does with `messages`."""

import msgpack

from streamdet.bank import Bank
from streamdet.processing.processor import Detectors, FrameProcessor, detectors_for
from streamdet.workers import messages


class RemoteWorker:
    """One thread may load while others process."""

    def __init__(self) -> None:
        self._banks: dict[str, Bank] = {}
        self._detectors: Detectors = {}
        self._processors: dict[bytes, FrameProcessor] = {}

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
        try:
            key, frame = messages.unpack_frame(parts)
            return messages.pack_findings(self._processors[key].process(frame))
        except Exception as error:
            return messages.pack_error(error)
