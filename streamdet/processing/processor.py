"""What is done to one frame of one input. Knows no socket and keeps no state about a source."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from streamdet.detection.detector import Detector
from streamdet.processing.settings import SearchSettings
from streamdet.processing.suspect import fingerprint, is_flat
from streamdet.results import Detection
from streamdet.wire.frames import BadFrame, Frame

Detectors = Mapping[tuple[str, bool], Detector]  # by a bank's content hash, and `exhaustive`


def detectors_for(all_settings: Iterable[SearchSettings], known: Detectors) -> Detectors:
    """One detector for each distinct bank, taken from `known` where it has one."""
    banks = {
        (settings.hashes[name], settings.exhaustive): bank
        for settings in all_settings
        for name, bank in settings.banks.items()
    }
    return {key: known.get(key) or Detector(bank, exhaustive=key[1]) for key, bank in banks.items()}


@dataclass(slots=True)
class Findings:
    """All that a worker learns from a frame."""

    detections: list[Detection]  # best first, in the whole frame's pixels, each naming its bank
    truncated: bool
    timings: dict[str, float]  # seconds, by stage
    flat: bool = False
    fingerprint: int | None = None  # equal for equal frames
    busy_s: float = 0.0  # the worker's whole time on the frame


class FrameProcessor:
    """Searches frames under one input's settings. Several threads may call it at once."""

    def __init__(self, settings: SearchSettings, detectors: Detectors | None = None) -> None:
        self.settings = settings
        detectors = detectors_for([settings], detectors or {})
        self._searches = [
            (
                name,
                detectors[content_hash, settings.exhaustive],
                settings.floor(name),
            )
            for name, content_hash in settings.hashes.items()
        ]

    def process(self, frame: Frame) -> Findings:
        """Decode a frame, search it, and look for the signs of a blind camera.

        Raises BadFrame if it cannot be decoded, or does not fit the mask or the region.
        """
        start = time.perf_counter()
        pixels = _plain(self.settings.pixels(frame))
        flat, mark = is_flat(pixels, self.settings.invalid_value), fingerprint(pixels)
        timings = {"decode": time.perf_counter() - start}
        detections, truncated = self._detect(pixels, timings)
        return Findings(detections, truncated, timings, flat, mark, time.perf_counter() - start)

    def _detect(
        self, pixels: np.ndarray, timings: dict[str, float]
    ) -> tuple[list[Detection], bool]:
        settings, best = self.settings, self.settings.best
        region, left, top = self._region(pixels)
        limit = settings.max_detections if best is None else best
        # What is ignored must not use up the limit.
        masked = settings.mask is not None or settings.roi is not None
        found: list[Detection] = []
        truncated = False
        for name, detector, floor in self._searches:
            most = None if masked or best else limit
            if masked and not best and floor == 0:  # every peak passes, so the limit caps the work
                most = 2 * limit
            hits = detector.detect(
                region,
                best=best and (max(best, settings.max_detections) if masked else best),
                min_confidence=floor,
                limit=most,
                invalid_value=settings.invalid_value,
                timings=timings,
            )
            truncated |= hits.truncated
            found += [replace(hit, bank=name, x=hit.x + left, y=hit.y + top) for hit in hits]
        if masked:
            found = [hit for hit in found if self._is_watched(hit, pixels.shape)]
        found.sort(key=lambda hit: -hit.confidence)
        return found[:limit], best is None and (truncated or len(found) > limit)

    def _region(self, pixels: np.ndarray) -> tuple[np.ndarray, int, int]:
        rows, cols = pixels.shape[:2]
        mask = self.settings.mask
        if mask is not None and mask.shape != (rows, cols):
            size = f"{mask.shape[1]}×{mask.shape[0]}"
            raise BadFrame(f"the frame is {cols}×{rows} but the mask is {size}", "misfit")
        left, top, width, height = self.settings.roi or (0, 0, cols, rows)
        if self.settings.roi and (left >= cols or top >= rows):
            raise BadFrame(f"the roi lies outside the {cols}×{rows} frame", "misfit")
        return _plain(pixels[top : top + height, left : left + width]), left, top

    def _is_watched(self, hit: Detection, shape: tuple[int, ...]) -> bool:
        # A centre past the frame's border belongs to the nearest pixel.
        row = min(max(round(hit.y), 0), shape[0] - 1)
        col = min(max(round(hit.x), 0), shape[1] - 1)
        left, top, width, height = self.settings.roi or (0, 0, shape[1], shape[0])
        inside = left <= col < left + width and top <= row < top + height
        return inside and (self.settings.mask is None or bool(self.settings.mask[row, col]))


def _plain(pixels: np.ndarray) -> np.ndarray:
    """The layout that compiled code expects, so that no sender can set off a fresh compilation."""
    if pixels.flags.carray and pixels.dtype.isnative:
        return pixels
    return np.array(pixels, pixels.dtype.newbyteorder("="), order="C")
