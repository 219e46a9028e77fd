"""What is done to one frame of one input. Knows no socket and keeps no state about a source."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from streamdet.bank import Bank
from streamdet.daemon.suspect import fingerprint, is_flat
from streamdet.detection.detector import Detector
from streamdet.results import Detection
from streamdet.wire.frames import BadFrame, Frame, FrameLimits


@dataclass(frozen=True, eq=False)
class Recipe:
    """An input's banks, by name, and how to apply them."""

    banks: Mapping[str, Bank]
    min_confidence: float | Mapping[str, float] | None = None  # for every bank, or by bank name
    roi: Sequence[int] | None = None  # left, top, width, height
    mask: np.ndarray | None = None  # bool, of the frame's size; False where detections are ignored
    colour: Literal["bgr", "rgb"] = "bgr"
    invalid_value: float | None = None
    max_detections: int = 1000
    limits: FrameLimits = field(default_factory=FrameLimits)
    hashes: Mapping[str, str] = field(init=False)  # a result's `banks`

    def __post_init__(self) -> None:
        object.__setattr__(self, "hashes", {n: b.content_hash for n, b in self.banks.items()})

    def pixels(self, frame: Frame) -> np.ndarray:
        """The whole frame as (rows, cols), or as (rows, cols, 3) in BGR order."""
        pixels = frame.pixels(self.limits)
        if pixels.ndim == 2:
            return pixels
        if pixels.shape[2] == 1:
            return pixels[..., 0]
        # A picture file states its own colour order.
        return pixels[..., 2::-1] if self.colour == "rgb" and not frame.encoded else pixels[..., :3]


@dataclass(slots=True)
class Outcome:
    """All that a worker learns from a frame."""

    detections: list[Detection]  # best first, in the whole frame's pixels, each naming its bank
    truncated: bool
    timings: dict[str, float]  # seconds, by stage
    flat: bool = False
    fingerprint: int | None = None  # equal for equal frames


class FrameProcessor:
    """Applies a recipe. Several threads may call it at once.

    `detectors` maps a bank's content hash to its detector; any that is missing is made here.
    """

    def __init__(self, recipe: Recipe, detectors: Mapping[str, Detector] | None = None) -> None:
        self.recipe = recipe
        floor = recipe.min_confidence
        self._searches = [
            (
                name,
                (detectors or {}).get(recipe.hashes[name]) or Detector(bank),
                floor.get(name) if isinstance(floor, Mapping) else floor,
            )
            for name, bank in recipe.banks.items()
        ]

    def process(self, frame: Frame) -> Outcome:
        """Decode a frame from the wire, search it, and look for the signs of a blind camera."""
        start = time.perf_counter()
        pixels = _plain(self.recipe.pixels(frame))
        flat, mark = is_flat(pixels, self.recipe.invalid_value), fingerprint(pixels)
        decode_s = time.perf_counter() - start
        outcome = self.detect(pixels)
        outcome.timings["decode"] = decode_s
        outcome.flat, outcome.fingerprint = flat, mark
        return outcome

    def detect(self, pixels: np.ndarray, *, best: int | None = None) -> Outcome:
        """Search a grey or BGR frame. `best` keeps that many peaks, thresholds ignored.

        Raises BadFrame if the frame does not fit the recipe's mask or region.
        """
        recipe = self.recipe
        region, left, top = self._region(pixels)
        limit = recipe.max_detections if best is None else best
        # What is ignored must not use up the limit.
        screened = recipe.mask is not None or recipe.roi is not None
        timings: dict[str, float] = {}
        found: list[Detection] = []
        for name, detector, floor in self._searches:
            hits = detector.detect(
                region,
                best=best and (max(best, recipe.max_detections) if screened else best),
                min_confidence=floor,
                limit=None if screened or best else limit + 1,
                invalid_value=recipe.invalid_value,
                timings=timings,
            )
            found += [replace(hit, bank=name, x=hit.x + left, y=hit.y + top) for hit in hits]
        if screened:
            found = [hit for hit in found if self._is_watched(hit, pixels.shape)]
        found.sort(key=lambda hit: -hit.confidence)
        return Outcome(found[:limit], best is None and len(found) > limit, timings)

    def _region(self, pixels: np.ndarray) -> tuple[np.ndarray, int, int]:
        rows, cols = pixels.shape[:2]
        mask = self.recipe.mask
        if mask is not None and mask.shape != (rows, cols):
            size = f"{mask.shape[1]}×{mask.shape[0]}"
            raise BadFrame(f"the frame is {cols}×{rows} but the mask is {size}", "misfit")
        left, top, width, height = self.recipe.roi or (0, 0, cols, rows)
        if self.recipe.roi and (left >= cols or top >= rows):
            raise BadFrame(f"the roi lies outside the {cols}×{rows} frame", "misfit")
        return _plain(pixels[top : top + height, left : left + width]), left, top

    def _is_watched(self, hit: Detection, shape: tuple[int, ...]) -> bool:
        # A centre past the frame's border belongs to the nearest pixel.
        row = min(max(round(hit.y), 0), shape[0] - 1)
        col = min(max(round(hit.x), 0), shape[1] - 1)
        left, top, width, height = self.recipe.roi or (0, 0, shape[1], shape[0])
        inside = left <= col < left + width and top <= row < top + height
        return inside and (self.recipe.mask is None or bool(self.recipe.mask[row, col]))


def _plain(pixels: np.ndarray) -> np.ndarray:
    """The layout that compiled code expects, so that no sender can set off a fresh compilation."""
    if pixels.flags.carray and pixels.dtype.isnative:
        return pixels
    return np.array(pixels, pixels.dtype.newbyteorder("="), order="C")
