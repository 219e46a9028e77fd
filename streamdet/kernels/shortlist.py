"""Between the screen and the exact scores: every coarse filter, at full rank, near each peak.

The screen's few basis filters can put a peak a little off, or merge two into one ridge. So this
stage scores all the plateau around a screen peak, climbs from there, and makes candidates of
the highest places that it finds, each with the filters that do best next to it.
"""

from typing import NamedTuple

import numpy as np

from streamdet.kernels.coarse import MOST_AT_ONCE, Scorer, new_scorer, score, scores_at
from streamdet.kernels.jit import inline, inline_allocating, kernel
from streamdet.kernels.loops import vertex
from streamdet.kernels.simd import WIDTH, filled, higher, highest, load, peak_of, store

CANDIDATE = np.dtype(
    [
        ("top", "i8"),  # the window's first cell
        ("left", "i8"),
        ("screen_score", "f4"),
        ("shortlist_score", "f4"),  # the best of its shortlist
    ]
)
# One place on a shortlist: a filter or -1, the step in cells to its coarse peak, and its score.
ENTRY = np.dtype([("filter", "i8"), ("down", "i4"), ("across", "i4"), ("score", "f4")])
_UNKNOWN, _WANTED = -1, -2  # in the map of best scores


class Listing(NamedTuple):
    """How shortlists are made. `bank.Search` explains the fractions."""

    length: int
    reduce: int
    radius: int  # positions from a screen peak to look
    pad_rows: int
    pad_cols: int
    full_rank: bool  # whether the screen's scores are already those of every filter
    plateau: float
    slope: float
    worth_climbing: float
    worth_searching: float
    hopeless: float


@inline
def _around(best: np.ndarray, position: int, radius: int) -> tuple[int, int, int, int]:
    """The first row and the one past the last, then the columns, within `radius` of a position."""
    (down, across), (r, c) = best.shape, divmod(position, best.shape[1])
    return (
        max(r - radius, 0),
        min(r + radius + 1, down),
        max(c - radius, 0),
        min(c + radius + 1, across),
    )


@inline
def _summit(best: np.ndarray, top: int, bottom: int, left: int, right: int) -> float:
    found = np.float32(0)
    for r in range(top, bottom):
        for c in range(left, right):
            found = best[r, c] if best[r, c] > found else found
    return float(found)


@inline
def _is_top(best: np.ndarray, r: int, c: int) -> bool:
    return _summit(best, *_around(best, r * best.shape[1] + c, 1)) <= best[r, c]


@inline
def _want(best: np.ndarray, r: int, c: int, queue: np.ndarray, count: int) -> int:
    """Queue a position, unless it is known or queued, and return the queue's length."""
    if best[r, c] != _UNKNOWN:
        return count
    best[r, c], queue[count] = _WANTED, r * best.shape[1] + c
    return count + 1


@inline_allocating
def _explore(
    scorer: Scorer, scores: np.ndarray, peaks: np.ndarray, listing: Listing, floor: float
) -> np.ndarray:
    """The best full-rank score wherever a climb from the peaks needs it; negative elsewhere.

    All peaks take each step together, which keeps the batches full.
    """
    best = np.full(scores.shape, _UNKNOWN, np.float32)
    queue = np.empty(scores.size, np.int64)
    across, radius = scores.shape[1], listing.radius
    count, first, width = len(peaks), True, scorer.scores.shape[1]
    for i in range(count):
        queue[i] = peaks[i]
    while count:
        for start in range(0, count, MOST_AT_ONCE):
            batch = queue[start : min(start + MOST_AT_ONCE, count)]
            score(scorer, batch)
            for position in batch:
                best.flat[position] = highest(scorer.scores, scores_at(scorer, position), width)
        count = 0
        for peak in peaks:
            if best.flat[peak] <= listing.worth_climbing * floor:
                continue
            top, bottom, left, right = _around(best, peak, radius)
            high = listing.plateau * max(_summit(best, top, bottom, left, right), floor)
            search = first and best.flat[peak] > listing.worth_searching * floor
            for r in range(top, bottom):
                for c in range(left, right):
                    if search and scores[r, c] > listing.plateau * scores.flat[peak]:
                        count = _want(best, r, c, queue, count)
                    elif best[r, c] > high and _is_top(best, r, c):
                        above, below, before, after = _around(best, r * across + c, 1)
                        for y in range(above, below):
                            for x in range(before, after):
                                count = _want(best, y, x, queue, count)
        first = False
    return best


@inline
def _choose(
    scorer: Scorer,
    nine: np.ndarray,
    tops: np.ndarray,
    listing: Listing,
    floor: float,
    out: np.ndarray,
) -> None:
    """Fill `out` from the scores at a 3×3 of positions. `tops` is scratch."""
    scores, width = scorer.scores, tops.size
    for i in range(9):
        own = scores_at(scorer, nine[i])
        for at in range(0, width, WIDTH):
            store(tops, at, higher(load(scores, own + at), load(tops, at) if i else filled(0)))

    def seen(i: int, k: int) -> float:
        return scores.flat[scores_at(scorer, nine[i]) + k]

    least = max(listing.hopeless * highest(scores, scores_at(scorer, nine[4]), width), floor)
    for i in range(len(out)):
        top, k, where = highest(tops, 0, width), 0, 4
        if top <= least:
            for j in range(i, len(out)):
                out[j].filter, out[j].down, out[j].across, out[j].score = -1, -1, -1, -1
            break
        while peak_of(load(tops, k)) != top:
            k += WIDTH
        while tops[k] != top:
            k += 1
        tops[k] = 0
        while seen(where, k) != top:
            where = (where + 1) % 9
        row, col = divmod(where, 3)
        down = row - 1 if row != 1 else vertex(seen(col, k), top, seen(6 + col, k))
        across = col - 1 if col != 1 else vertex(seen(3 * row, k), top, seen(3 * row + 2, k))
        entry, reduce = out[i], listing.reduce
        entry.filter, entry.score = k, top
        entry.down, entry.across = np.rint(down * reduce), np.rint(across * reduce)


@kernel
def shortlist(
    coarse: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
    peaks: np.ndarray,
    filters: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
    listing: Listing,
    floor: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return candidates, and a shortlist for each. `scores` and `peaks` are the screen's."""
    scorer = new_scorer(coarse, gains, filters, bounds, allowed)
    known = listing.full_rank and allowed.all()
    best = scores if known else _explore(scorer, scores, peaks, listing, floor)
    down, across = scores.shape
    most = 3 * len(peaks)
    candidates, lists = np.empty(most, CANDIDATE), np.empty((most, listing.length), ENTRY)
    taken = np.zeros((down, across), np.bool_)
    nines, tops = np.empty(9 * most, np.int64), np.empty(scorer.scores.shape[1], np.float32)
    count = 0
    for peak in peaks:
        if best.flat[peak] <= listing.worth_climbing * floor:
            continue
        top, bottom, left, right = _around(best, peak, listing.radius)
        summit = _summit(best, top, bottom, left, right)
        for _ in range(3):  # the highest places, each clear of those before
            row, col, high = -1, -1, max(listing.plateau * summit, floor)
            for r in range(top, bottom):
                for c in range(left, right):
                    if best[r, c] <= high or taken[r, c]:
                        continue
                    if best[r, c] > listing.slope * summit or _is_top(best, r, c):
                        row, col, high = r, c, best[r, c]
            if row < 0:
                break
            for i in range(9):
                y, x = min(max(row + i // 3 - 1, 0), down - 1), col + i % 3 - 1
                x = min(max(x, 0), across - 1)
                taken[y, x], nines[9 * count + i] = True, y * across + x
            candidate = candidates[count]
            candidate.top = (row - listing.pad_rows) * listing.reduce
            candidate.left = (col - listing.pad_cols) * listing.reduce
            candidate.screen_score, candidate.shortlist_score = scores.flat[peak], high
            count += 1
    for n in range(count):
        if 9 * n % MOST_AT_ONCE == 0:
            score(scorer, nines[9 * n : min(9 * n + MOST_AT_ONCE, 9 * count)])
        _choose(scorer, nines[9 * n :], tops, listing, floor, lists[n])
    return candidates[:count], lists[:count]
