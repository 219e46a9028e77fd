"""The one detector behind Python, the command line and the daemon."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product
from typing import Any

import numpy as np

from streamdet import heap
from streamdet.bank import Bank, Group, Screening
from streamdet.detection.effort import STAGES, Effort
from streamdet.detection.search import GroupSearch
from streamdet.detection.suppress import suppress
from streamdet.errors import InputError
from streamdet.features.exposure import as_frame, measure_exposure, normalise
from streamdet.features.pyramid import Pyramid
from streamdet.peaks import PEAK, Wanted, join, pick
from streamdet.results import Detection, Detections

__all__ = ["STAGES", "Detector"]

# A large frame is searched in regions of about this many working pixels a side. That bounds
# memory, keeps the work in the cache, and gives threads something to share.
_REGION = 1024
_Region = tuple[tuple[int, int], ...]  # its first row and the one past its last, then its columns
_FIELDS = PEAK.names or ()
_GROUP = _FIELDS.index("group")


class Detector:
    """Finds a bank's objects in frames. Several threads may call `detect` at once.

    `threads` share the regions of one large frame. `exhaustive` turns screening off.
    """

    def __init__(self, bank: Bank, threads: int = 1, exhaustive: bool = False) -> None:
        if threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self.bank = bank
        heap.keep_freed_blocks()
        groups = [_exhaustive(group) for group in bank.groups] if exhaustive else bank.groups
        self._searches = [GroupSearch(group) for group in groups]
        self._pool = ThreadPoolExecutor(threads, "streamdet-region") if threads > 1 else None
        self._colour = any(p.colour for g in groups for p in (g.features, *g.verifiers))
        self._margin = math.ceil(max(search.reach for search in self._searches))
        finest = min(g.features.cell / g.features.pool * min(g.scales) for g in groups)
        self._region = max(_REGION * min(finest, 2), 10 * self._margin)
        self._describers = [_describer(group) for group in groups]

    def warm_up(self) -> None:
        """Make the plans and compiled kernels now, so that the first frame does not wait."""
        for search in self._searches:
            search.correlation.warm_up()
        rows, cols = (min(max(2 * self._margin, side), 1024) for side in self.bank.frame_shape)
        frame = np.random.default_rng(0).random((rows, cols), np.float32)
        frame[0, 0] = np.nan
        self.detect(frame, best=1)
        for dtype in (np.uint8, np.uint16):
            self.detect(np.arange(64, dtype=dtype).reshape(8, 8))

    def detect(
        self,
        frame: np.ndarray,
        *,
        best: int | None = None,
        min_confidence: float | None = None,
        limit: int | None = None,
        invalid_value: float | None = None,
        timings: dict[str, float] | None = None,
    ) -> Detections:
        """Return the objects in `frame`, best first.

        `best` returns that many peaks, thresholds ignored. `min_confidence` replaces the bank's
        threshold. `limit` caps the number returned. Pixels that equal `invalid_value` or are not
        finite count as missing. The seconds spent in each of STAGES are added to `timings`.
        """
        threshold = self.bank.threshold if min_confidence is None else min_confidence
        if not 0 <= threshold <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}")
        if (best is not None and best < 1) or (limit is not None and limit < 0):
            raise InputError(f"best must be at least 1 and limit at least 0, not {best}, {limit}")
        efforts, found = [Effort()], Detections()
        frame = as_frame(frame)
        exposure = measure_exposure(frame, invalid_value)
        if exposure is None:
            return found
        for group in self.bank.groups:
            exposure = group.features.exposed(exposure)
        min_logit = _logit(0 if best else threshold) - 1e-6
        # With a threshold of 0 every peak counts; the limit then spares refining them all.
        keep = best or (limit if threshold == 0 else None)
        efforts[0].lap("features")

        def search(region: _Region) -> np.ndarray:
            efforts.append(effort := Effort())
            top, left = (max(0, (lo - self._margin) // 48 * 48) for lo, _ in region)
            pixels = frame[top : region[0][1] + self._margin, left : region[1][1] + self._margin]
            pyramid = Pyramid(*normalise(pixels, exposure, self._colour, invalid_value))
            peaks = self._search(pyramid, min_logit, keep and 12 + 3 * keep, effort)
            whole = pixels.shape == frame.shape
            return peaks if whole else _own_peaks(peaks, (top, left), region, frame.shape)

        regions = list(product(*map(self._spans, frame.shape[:2])))
        run = self._pool.map if self._pool and len(regions) > 1 else map
        peaks = join(list(run(search, regions)))
        efforts.append(effort := Effort())
        if len(peaks):
            most = best or (None if limit is None else limit + 1)
            peaks = suppress(peaks, (frame.shape[0], frame.shape[1]), min_logit, most)
            described = (self._describers[values[_GROUP]](values) for values in peaks.tolist())
            # Compared as the caller will compare it, without the logit's rounding.
            found += (d for d in described if best or d.confidence >= threshold)
        found.truncated = any(each.truncated for each in efforts)
        if limit is not None and len(found) > limit:
            found[limit:], found.truncated = [], True
        effort.lap("decide")
        if timings is not None:
            for stage in STAGES:
                timings[stage] = timings.get(stage, 0) + sum(e.seconds[stage] for e in efforts)
        return found

    def _spans(self, side: int) -> list[tuple[int, int]]:
        count = max(1, round(side / self._region))
        between = (round(side * i / count) for i in range(1, count))
        return list(pairwise([0, *between, side]))

    def _search(
        self, pyramid: Pyramid, min_logit: float, keep: int | None, effort: Effort
    ) -> np.ndarray:
        lowered = min(min_logit + 1e-6 - _logit(self.bank.threshold), 0)
        found = []
        for index, search in enumerate(self._searches):
            decision = search.group.decision
            floor = decision.min_score + decision.score_per_logit * lowered
            # A threshold of 0 gives -inf or NaN, and both mean no floor.
            wanted = Wanted(floor if floor > 0 else 0.0, keep, min_logit, lowered)
            found.append(peaks := search.find(pyramid, wanted, effort))
            peaks["group"] = index
        return join(found)


def _exhaustive(group: Group) -> Group:
    decision, search = group.decision, group.search
    if decision.gate:
        decision = decision.but(gate=decision.gate.but(first=decision.gate.most))
    search = search.but(first_peaks=search.most_peaks)
    return group.but(screening=Screening(), search=search, decision=decision)


def _own_peaks(
    peaks: np.ndarray, origin: tuple[int, int], region: _Region, shape: tuple[int, ...]
) -> np.ndarray:
    """A region's peaks, moved into the frame.

    Each side that is not the frame's own reaches a little into the next region, whose copy of the
    same peak is then suppressed.
    """
    own = np.ones(len(peaks), np.bool_)
    for axis, start, (lo, hi), side in zip("yx", origin, region, shape, strict=False):
        peaks[axis] += start
        own &= ((peaks[axis] > lo - 4) | (lo == 0)) & ((peaks[axis] < hi + 4) | (hi == side))
    return pick(peaks, own)


def _describer(group: Group) -> Callable[[tuple[Any, ...]], Detection]:
    """A function from the values of one of the group's peaks to its detection."""
    kinds = [verifier.kind for verifier in group.verifiers]
    slot = kinds.index("correntropy") if "correntropy" in kinds else None
    turns = group.turns or any(verifier.turns for verifier in group.verifiers)
    sized = group.scales != (1.0,)

    def describe(values: tuple[Any, ...]) -> Detection:
        peak = dict(zip(_FIELDS, values, strict=True))
        growth, partition = math.exp(peak["growth"]), group.partitions[peak["partition"]]
        return Detection(
            label=partition.label,
            x=peak["x"],
            y=peak["y"],
            width=peak["width"] * growth,
            height=peak["height"] * growth,
            confidence=1 / (1 + math.exp(min(-peak["logit"], 700))),
            score=peak["score"],
            correntropy=None if slot is None else float(peak["verifier_scores"][slot]),
            aspect=None if math.isnan(peak["aspect"]) else peak["aspect"],
            angle=peak["angle"] if turns else None,
            scale=peak["scale"] * growth / partition.typical_scale if sized else None,
        )

    return describe


def _logit(confidence: float) -> float:
    if confidence in (0, 1):
        return math.inf if confidence else -math.inf
    return math.log(confidence / (1 - confidence))
