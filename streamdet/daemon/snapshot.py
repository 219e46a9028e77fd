"""A published frame with its result, kept for the live page or as evidence."""

import re
from dataclasses import dataclass, fields
from datetime import UTC, datetime

import numpy as np

from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import Frame
from streamdet.wire.results import Result

Key = tuple[str, str]  # input, source
STEM = r"\d{8}T\d{6}\.\d{6}Z-[\w-]*-\d+"  # matches every `Snapshot.stem`
_FIELDS = tuple(field.name for field in fields(Detection))


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    number: int  # tells it from others, and rises; never 0
    unix_s: float  # of publication
    result: Result
    frame: Frame
    settings: SearchSettings

    def pixels(self) -> np.ndarray:
        """Decodes the frame, if it came as a file."""
        return self.settings.pixels(self.frame)

    @property
    def key(self) -> Key:
        return self.result["input"], self.result["source"]

    @property
    def detections(self) -> list[Detection]:
        """Those seen in this frame: not the places at which tracks are coasting."""
        seen = (found for found in self.result["detections"] if not found.get("coasting"))
        return [Detection(*(found[name] for name in _FIELDS)) for found in seen]

    @property
    def stem(self) -> str:
        """A file name that sorts by time, and is safe whatever a sender calls its source."""
        source = re.sub(r"[^A-Za-z0-9-]+", "_", self.result["source"])[:40]
        when = datetime.fromtimestamp(self.unix_s, UTC)
        return f"{when:%Y%m%dT%H%M%S.%f}Z-{source}-{self.result['seq']}"
