"""Overlap suppression."""

import numpy as np

from streamdet.kernels.boxes import overlap, rows_within, visible
from streamdet.kernels.jit import kernel
from streamdet.peaks import pick


def suppress(
    peaks: np.ndarray,
    shape: tuple[float, float],
    min_logit: float = -np.inf,
    limit: int | None = None,
) -> np.ndarray:
    """Return the peaks that reach `min_logit` and that no better one overlaps, best first.

    `shape` is the frame's rows and columns.
    """
    logits = peaks["logit"]
    passing = np.flatnonzero((logits >= min_logit) & (logits > -np.inf))
    ranked = pick(peaks, passing[(-logits[passing]).argsort(kind="stable")])
    size, most = (float(shape[0]), float(shape[1])), len(ranked) if limit is None else limit
    return pick(ranked, _survivors(ranked, size, ranked["y"].argsort(), most))


@kernel
def _survivors(
    peaks: np.ndarray, shape: tuple[float, float], by_row: np.ndarray, limit: int
) -> np.ndarray:
    kept, count = np.empty(min(limit, len(peaks)), np.int64), 0
    alive = np.ones(len(peaks), np.bool_)
    place = np.empty_like(by_row)
    widest = 0.0
    for i in range(len(peaks)):
        place[by_row[i]] = i
        widest = max(widest, np.hypot(peaks[i].width, peaks[i].height))
    for i in range(len(peaks)):
        if count == len(kept):
            break
        if not alive[i]:
            continue
        a = peaks[i]
        box, reach = visible(a, shape), (widest + np.hypot(a.width, a.height)) / 2
        for j in rows_within(peaks, by_row, place[i], reach):
            b = peaks[j]
            if j > i and alive[j] and abs(b.x - a.x) <= reach:
                alive[j] = overlap(box, visible(b, shape)) <= a.overlap
        kept[count] = i
        count += 1
    return kept[:count]
