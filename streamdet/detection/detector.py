"""The one detector behind Python, the command line and the daemon."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import numpy as np

from streamdet import heap
from streamdet.bank import Bank, Screening
from streamdet.detection.decide import suppress
from streamdet.detection.features import Picture
from streamdet.detection.peaks import join
from streamdet.detection.pixels import as_frame, measure_exposure, normalise
from streamdet.detection.search import STAGES, GroupSearch, Stopwatch
from streamdet.errors import InputError
from streamdet.results import Detection

__all__ = ["STAGES", "Detector"]

# A large frame is searched in regions of about this many working pixels a side. That bounds
# memory, keeps the work in the cache, and gives threads something to share.
_REGION = 1024


class Detector:
    """Finds a bank's objects in frames. Several threads may call `detect` at once.

    `threads` share the regions of one large frame. `exhaustive` turns screening off.
    """

    def __init__(self, bank: Bank, threads: int = 1, exhaustive: bool = False) -> None:
        if threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self.bank = bank
        heap.keep_freed_blocks()
        self._searches = [GroupSearch(g, Screening() if exhaustive else None) for g in bank.groups]
        self._pool = ThreadPoolExecutor(threads, "streamdet-region") if threads > 1 else None
        settings = [group.settings for group in bank.groups]
        self._colour = any(s.recipe.kind == "colour" for s in settings)
        self._margin = math.ceil(max(search.reach for search in self._searches))
        finest = min(s.recipe.cell // s.recipe.pool * min(s.scales) for s in settings)
        self._region = max(_REGION * min(finest, 2), 10 * self._margin)

    def warm_up(self) -> None:
        """Make the plans and compiled kernels now, so that the first frame does not wait."""
        for search in self._searches:
            search.screen.correlator.warm_up()
        side = min(2 * self._margin, 1024)
        frame = np.random.default_rng(0).random((side, side), np.float32)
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
    ) -> list[Detection]:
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
        watches = [Stopwatch()]
        frame = as_frame(frame)
        exposure = measure_exposure(frame, invalid_value)
        if exposure is None:
            return []
        min_logit = _logit(0 if best else threshold)
        # With a threshold of 0 every peak counts; the limit then spares refining them all.
        keep = best or (limit if threshold == 0 else None)
        watches[0].lap("features")

        def search(region: tuple[tuple[int, int], ...]) -> np.ndarray:
            watches.append(watch := Stopwatch())
            top, left = (max(0, (lo - self._margin) // 48 * 48) for lo, _ in region)
            pixels = frame[top : region[0][1] + self._margin, left : region[1][1] + self._margin]
            picture = Picture(*normalise(pixels, exposure, self._colour, invalid_value))
            peaks = self._search(picture, min_logit, keep and 12 + 3 * keep, watch)
            if pixels.shape == frame.shape:
                return peaks
            # Each side that is not the frame's own reaches a little into the next region, whose
            # copy of the same peak is then suppressed.
            own = np.ones(len(peaks), np.bool_)
            for axis, origin, (lo, hi), side in zip(
                "yx", (top, left), region, frame.shape, strict=False
            ):
                peaks[axis] += origin
                own &= ((peaks[axis] > lo - 4) | (lo == 0)) & (
                    (peaks[axis] < hi + 4) | (hi == side)
                )
            return peaks[own]

        regions = list(product(*map(self._spans, frame.shape[:2])))
        run = self._pool.map if self._pool and len(regions) > 1 else map
        peaks = join(list(run(search, regions)))
        watches.append(watch := Stopwatch())
        most = min((n for n in (best, limit) if n is not None), default=None)
        shape = frame.shape[0], frame.shape[1]
        found = self._describe(suppress(peaks, shape, min_logit - 1e-6, most)) if len(peaks) else []
        # Compared as the caller will compare it, without the logit's rounding.
        found = [d for d in found if best or d.confidence >= threshold]
        watch.lap("decide")
        if timings is not None:
            for stage in STAGES:
                timings[stage] = timings.get(stage, 0) + sum(w.seconds[stage] for w in watches)
        return found

    def _spans(self, side: int) -> list[tuple[int, int]]:
        count = max(1, round(side / self._region))
        inner = (round(side * i / count) for i in range(1, count))
        return list(pairwise([0, *inner, side]))

    def _search(
        self, picture: Picture, min_logit: float, keep: int | None, watch: Stopwatch
    ) -> np.ndarray:
        lowered = min(min_logit - _logit(self.bank.threshold), 0)
        found = []
        for index, search in enumerate(self._searches):
            decision = search.group.settings.decision
            min_score = decision.min_score + decision.score_per_logit * lowered
            # A threshold of 0 gives -inf or NaN, and both mean no floor.
            peaks = search.find(picture, min_score if min_score > 0 else 0.0, keep, watch=watch)
            peaks["group"] = index
            found.append(peaks)
        return join(found)

    def _describe(self, peaks: np.ndarray) -> list[Detection]:
        found = []
        for values in peaks.tolist():
            peak = dict(zip(peaks.dtype.names or (), values, strict=True))
            settings = self.bank.groups[peak["group"]].settings
            found.append(
                Detection(
                    label=settings.partitions[peak["partition"]].label,
                    x=peak["x"],
                    y=peak["y"],
                    width=peak["width"],
                    height=peak["height"],
                    confidence=1 / (1 + math.exp(min(-peak["logit"], 700))),
                    score=peak["score"],
                    correntropy=None if math.isnan(peak["correntropy"]) else peak["correntropy"],
                    aspect=None if math.isnan(peak["aspect"]) else peak["aspect"],
                    angle=peak["angle"] if settings.turns else None,
                    scale=None if settings.scales == (1.0,) else peak["scale"],
                )
            )
        return found


def _logit(confidence: float) -> float:
    if confidence in (0, 1):
        return math.inf if confidence else -math.inf
    return math.log(confidence / (1 - confidence))
