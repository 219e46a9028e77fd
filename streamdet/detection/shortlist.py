"""Between the screen and the exact scores: every coarse filter, at full rank, near each peak.

The screen's few basis filters can put a peak a little off, or merge two into one ridge. So this
stage scores all the high ground around a screen peak, climbs from there, and makes candidates of
the highest places that it finds, each with the filters that do best next to it.
"""

import numpy as np

from streamdet.detection.coarse import BATCH, Scorer, new_scorer, score_batch
from streamdet.detection.compiled import inner, kernel, maker, vertex
from streamdet.detection.lanes import LANES, higher, highest, load, store

# Of the best score nearby. A coarse score can be this far out when a target lies between positions,
# so any top that high is a candidate. Higher still, a place on a slope is one too.
_HIGH_GROUND, _HIGH_SLOPE = 0.8, 0.9
# Of the floor: what the screen's own peak must score to be climbed from, and to have its high
# ground searched. Most clutter stops at one of these.
_WORTH_CLIMBING, _WORTH_SEARCHING = 0.9, 1.0
_HOPELESS = 0.5  # of the best coarse score: a filter this far behind never wins
_UNKNOWN, _WANTED = -1, -2  # in the map of best scores


@inner
def _around(best: np.ndarray, position: int, radius: int) -> tuple[int, int, int, int]:
    """The first row and the one past the last, then the columns, within `radius` of a position."""
    (down, across), (r, c) = best.shape, divmod(position, best.shape[1])
    return (
        max(r - radius, 0),
        min(r + radius + 1, down),
        max(c - radius, 0),
        min(c + radius + 1, across),
    )


@inner
def _summit(best: np.ndarray, top: int, bottom: int, left: int, right: int) -> float:
    found = np.float32(0)
    for r in range(top, bottom):
        for c in range(left, right):
            found = best[r, c] if best[r, c] > found else found
    return float(found)


@inner
def _is_top(best: np.ndarray, r: int, c: int) -> bool:
    return _summit(best, *_around(best, r * best.shape[1] + c, 1)) <= best[r, c]


@inner
def _want(best: np.ndarray, r: int, c: int, queue: np.ndarray, count: int) -> int:
    """Queue a position, unless it is known or queued, and return the queue's length."""
    if best[r, c] != _UNKNOWN:
        return count
    best[r, c], queue[count] = _WANTED, r * best.shape[1] + c
    return count + 1


@maker
def _explore(
    scorer: Scorer, scores: np.ndarray, peaks: np.ndarray, radius: int, floor: float
) -> np.ndarray:
    """The best full-rank score wherever a climb from the peaks needs it; negative elsewhere.

    All peaks take each step together, which keeps the batches full.
    """
    best = np.full(scores.shape, _UNKNOWN, np.float32)
    queue = np.empty(scores.size + BATCH, np.int64)
    across = scores.shape[1]
    count, first, width = len(peaks), True, scorer.scores.shape[1]
    for i in range(count):
        queue[i] = peaks[i]
    while count:
        queue[count : count + BATCH] = queue[0]
        for start in range(0, count, BATCH):
            score_batch(scorer, queue[start : start + BATCH])
            for i in range(BATCH):
                best.flat[queue[start + i]] = highest(scorer.scores, i * width, width)
        count = 0
        for peak in peaks:
            if best.flat[peak] <= _WORTH_CLIMBING * floor:
                continue
            top, bottom, left, right = _around(best, peak, radius)
            high = _HIGH_GROUND * max(_summit(best, top, bottom, left, right), floor)
            search = first and best.flat[peak] > _WORTH_SEARCHING * floor
            for r in range(top, bottom):
                for c in range(left, right):
                    if search and scores[r, c] > _HIGH_GROUND * scores.flat[peak]:
                        count = _want(best, r, c, queue, count)
                    elif best[r, c] > high and _is_top(best, r, c):
                        above, below, before, after = _around(best, r * across + c, 1)
                        for y in range(above, below):
                            for x in range(before, after):
                                count = _want(best, y, x, queue, count)
        first = False
    return best


@inner
def _choose(
    scores: np.ndarray, tops: np.ndarray, reduce: int, floor: float, out: np.ndarray
) -> None:
    """Fill `out` from `scores`, which are of a 3×3 of positions. `tops` is scratch."""
    width = scores.shape[1]
    for at in range(0, width, LANES):
        values = load(scores, at)
        for i in range(1, 9):
            values = higher(load(scores, i * width + at), values)
        store(tops, at, values)
    least = max(_HOPELESS * highest(scores, 4 * width, width), floor)
    for i in range(len(out)):
        score, k, where = highest(tops, 0, width), 0, 4
        if score <= least:
            out[i:] = -1
            break
        while tops[k] != score:
            k += 1
        tops[k] = 0
        while scores[where, k] != score:
            where = (where + 1) % 9
        row, col = divmod(where, 3)
        down = row - 1 if row != 1 else vertex(scores[col, k], score, scores[6 + col, k])
        across = col - 1 if col != 1 else vertex(scores[3 * row, k], score, scores[3 * row + 2, k])
        out[i, 0], out[i, 3] = k, score
        out[i, 1], out[i, 2] = np.rint(down * reduce), np.rint(across * reduce)


@kernel
def shortlist(
    coarse: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
    peaks: np.ndarray,
    filters: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
    sizes: tuple[int, int, int, int, int],
    full_rank: bool,
    floor: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Candidates`. `scores` and `peaks` are the screen's.

    `sizes` holds a list's length, the reduction, how far to look, and the padding in rows and
    columns.
    """
    length, reduce, radius, pad_rows, pad_cols = sizes
    scorer = new_scorer(coarse, gains, filters, bounds, allowed)
    radius += 1  # one more to climb into
    known = full_rank and allowed.all()
    best = scores if known else _explore(scorer, scores, peaks, radius, floor)
    down, across = scores.shape
    most = 3 * len(peaks)
    corners, heights = np.empty((most, 2), np.int64), np.empty((most, 2), np.float32)
    lists = np.empty((most, length, 4), np.float32)
    taken = np.zeros((down, across), np.bool_)
    nine, tops = np.empty(9, np.int64), np.empty(scorer.scores.shape[1], np.float32)
    count = 0
    for peak in peaks:
        if best.flat[peak] <= _WORTH_CLIMBING * floor:
            continue
        top, bottom, left, right = _around(best, peak, radius)
        summit = _summit(best, top, bottom, left, right)
        for _ in range(3):  # the highest places, each clear of those before
            row, col, score = -1, -1, max(_HIGH_GROUND * summit, floor)
            for r in range(top, bottom):
                for c in range(left, right):
                    if best[r, c] <= score or taken[r, c]:
                        continue
                    if best[r, c] > _HIGH_SLOPE * summit or _is_top(best, r, c):
                        row, col, score = r, c, best[r, c]
            if row < 0:
                break
            for i in range(9):
                y, x = min(max(row + i // 3 - 1, 0), down - 1), col + i % 3 - 1
                x = min(max(x, 0), across - 1)
                taken[y, x], nine[i] = True, y * across + x
            corners[count, 0], corners[count, 1] = (
                (row - pad_rows) * reduce,
                (col - pad_cols) * reduce,
            )
            heights[count, 0], heights[count, 1] = scores.flat[peak], score
            score_batch(scorer, nine)
            _choose(scorer.scores, tops, reduce, floor, lists[count])
            count += 1
    return corners[:count], heights[:count], lists[:count]
