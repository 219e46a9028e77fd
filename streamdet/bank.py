"""A trained set of filters, and its file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamdet.errors import InputError


@dataclass(frozen=True)
class Bank:
    labels: tuple[str, ...]
    filters: np.ndarray
    threshold: float = 0.6  # the confidence that a detection must reach
    false_alarms: float = 0.05  # the rate asked for, per frame of `frame_shape`
    frame_shape: tuple[int, int] = (512, 640)

    @property
    def content_hash(self) -> str:
        return hashlib.sha256(self.filters.tobytes()).hexdigest()[:16]

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        import io

        buffer = io.BytesIO()
        np.savez(buffer, labels=self.labels, filters=self.filters)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Bank":
        import io

        with np.load(io.BytesIO(data)) as file:
            return cls(tuple(file["labels"].tolist()), file["filters"])

    @classmethod
    def load(cls, path: str | Path) -> "Bank":
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except Exception as error:
            raise InputError(f"{path}: not a readable bank ({error})") from error
