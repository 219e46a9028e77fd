"""Overlap suppression."""

import numpy as np

from streamdet.kernels.boxes import overlap, visible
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
    ranked = passing[(-logits[passing]).argsort(kind="stable")]
    return pick(peaks, survivors(peaks, ranked, shape, len(ranked) if limit is None else limit))


def survivors(
    peaks: np.ndarray,
    ranked: np.ndarray,
    shape: tuple[float, float],
    limit: int,
    most_overlap: float = 1.0,
) -> np.ndarray:
    """The first `limit` of the indices `ranked` that no earlier survivor overlaps too much."""
    size, by_row = (float(shape[0]), float(shape[1])), peaks["y"][ranked].argsort()
    return ranked[_survivors(pick(peaks, ranked), size, by_row, limit, most_overlap)]


@kernel
def _survivors(
    peaks: np.ndarray,
    shape: tuple[float, float],
    by_row: np.ndarray,
    limit: int,
    most_overlap: float,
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
        a, start = peaks[i], place[i]
        box, reach = visible(a, shape), (widest + np.hypot(a.width, a.height)) / 2
        while start > 0 and a.y - peaks[by_row[start - 1]].y < reach:
            start -= 1
        for j in by_row[start:]:
            b = peaks[j]
            if b.y - a.y > reach:
                break
            if j > i and alive[j] and abs(b.x - a.x) <= reach:
                alive[j] = overlap(box, visible(b, shape)) <= min(a.overlap, most_overlap)
        kept[count] = i
        count += 1
    return kept[:count]
