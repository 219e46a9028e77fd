"""What to look for in an input's frames, and how to read their pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from streamdet.bank import Bank
from streamdet.errors import InputError
from streamdet.media.images import decode_image
from streamdet.wire.frames import BadFrame, Frame, FrameLimits, Part, check_size


@dataclass(frozen=True, eq=False)
class SearchSettings:
    """An input's banks, by name, and how to apply them."""

    banks: Mapping[str, Bank]
    min_confidence: float | Mapping[str, float] | None = None  # for every bank, or by bank name
    roi: Sequence[int] | None = None  # left, top, width, height
    mask: np.ndarray | None = None  # bool, of the frame's size; False where detections are ignored
    colour: Literal["bgr", "rgb"] = "bgr"
    invalid_value: float | None = None
    max_detections: int = 1000
    limits: FrameLimits = field(default_factory=FrameLimits)
    best: int | None = None  # keep that many peaks, thresholds ignored
    exhaustive: bool = False
    hashes: Mapping[str, str] = field(init=False)  # a result's `banks`

    def __post_init__(self) -> None:
        object.__setattr__(self, "hashes", {n: b.content_hash for n, b in self.banks.items()})

    def floor(self, bank: str) -> float | None:
        """What replaces the threshold of the bank of that name, if anything does."""
        floor = self.min_confidence
        return floor.get(bank) if isinstance(floor, Mapping) else floor

    def pixels(self, frame: Frame) -> np.ndarray:
        """The whole frame as (rows, cols), or as (rows, cols, 3) in BGR order."""
        pixels = frame.payload
        if not isinstance(pixels, np.ndarray):
            return decode_picture(pixels, self.limits)
        if pixels.ndim == 2:
            return pixels
        if pixels.shape[2] == 1:
            return pixels[..., 0]
        return pixels[..., 2::-1] if self.colour == "rgb" and not frame.bgr else pixels[..., :3]


def decode_picture(data: Part, limits: FrameLimits) -> np.ndarray:
    """A picture file from a peer as grey or BGR pixels. Raises BadFrame."""
    try:
        # No pixel takes less than a byte.
        pixels = decode_image(data, min(limits.max_pixels, limits.max_frame_bytes))
    except InputError as error:
        reason = "too_large" if "over the limit" in str(error) else "undecodable"
        raise BadFrame(str(error), reason) from error
    check_size(pixels.nbytes, limits.max_frame_bytes, "the decoded picture")
    return pixels
