"""Between the screen and the exact scores: every coarse filter, at full rank, near each peak.

The screen's few basis filters can put a peak a little off, or merge two into one ridge. So this
stage scores all the high ground around a screen peak, climbs from there, and makes candidates of
the highest places that it finds, each with the filters that do best next to it.
"""

import numpy as np

from streamdet.detection.compiled import combine, kernel, largest, leaf, scratch

# Of the best score nearby. A coarse score can be this far out when a target lies between positions,
# so any top that high is a candidate. Higher still, a place on a slope is one too.
_HIGH_GROUND, _HIGH_SLOPE = 0.8, 0.9
# Of the floor: what the screen's own peak must score to be climbed from, and to have its high
# ground searched. Most clutter stops at one of these.
_WORTH_CLIMBING, _WORTH_SEARCHING = 0.9, 1.0
_HOPELESS = 0.5  # of the best coarse score: a filter this far behind never wins


@leaf
def _score_all(
    coarse: np.ndarray,
    gains: np.ndarray,
    by_cell: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
    y: int,
    x: int,
    window: np.ndarray,
    out: np.ndarray,
) -> float:
    """Put every filter's score at (y, x) in `out`, and return the best."""
    rows, cols = coarse.shape[1] - gains.shape[1] + 1, coarse.shape[2] - gains.shape[2] + 1
    level, at = coarse[0, y, x], np.uint64(0)
    for k in range(coarse.shape[0]):
        for r in range(rows):
            line = coarse[k, y + r, x:]
            for c in range(cols):
                window[at] = line[c] - level
                at += np.uint64(1)
    combine(window, by_cell, out)
    for sector in range(gains.shape[0]):
        gain, members = gains[sector, y, x], out[bounds[sector] : bounds[sector + 1]]
        for k in range(members.size):
            members[k] *= gain
    for k in range(allowed.size):
        out[k] *= np.float32(allowed[k])
    return float(largest(out))


@leaf
def _is_top(best: np.ndarray, r: int, c: int, least: float) -> bool:
    top = best[r, c] > least
    for i in range(9 if top else 0):
        top = top and best[r + i // 3 - 1, c + i % 3 - 1] <= best[r, c]
    return top


@kernel
def _choose(
    raw: np.ndarray, best: np.ndarray, r: int, c: int, reduce: int, out: np.ndarray
) -> None:
    """Fill `out` with the best filters on the 3×3 around (r, c), and the step in cells to each."""
    highest, where = raw[r, c].copy(), np.full(raw.shape[2], 4, np.int32)
    for i in range(9):
        scores = raw[r + i // 3 - 1, c + i % 3 - 1]
        for k in range(scores.size if best[r + i // 3 - 1, c + i % 3 - 1] > 0 else 0):
            where[k] = i if scores[k] > highest[k] else where[k]
            highest[k] = scores[k] if scores[k] > highest[k] else highest[k]
    out[:] = -1
    least = _HOPELESS * best[r, c]
    for i in range(len(out)):
        score = largest(highest)
        if score <= least:
            break
        k = 0
        while highest[k] != score:
            k += 1
        highest[k] = 0
        out[i, 0], out[i, 1], out[i, 2] = (
            k,
            (where[k] // 3 - 1) * reduce,
            (where[k] % 3 - 1) * reduce,
        )


@kernel
def shortlist(
    coarse: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
    peaks: np.ndarray,
    by_cell: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
    sizes: tuple[int, int, int, int, int],
    floor: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Candidates`. `scores` and `peaks` are the screen's.

    `sizes` holds a list's length, the reduction, how far to look, and the padding in rows and
    columns. `by_cell` is the coarse filters, transposed.
    """
    length, reduce, radius, pad_rows, pad_cols = sizes
    down, across = scores.shape
    most = 3 * len(peaks)
    corners, heights = np.empty((most, 2), np.int64), np.empty((most, 2), np.float32)
    lists = np.empty((most, length, 3), np.int64)
    middle = radius + 2  # one more to climb into, and a rim
    side = 2 * middle + 1
    raw = scratch(side * side * by_cell.shape[1]).reshape(side, side, -1)
    best = np.empty((side, side), np.float32)  # -1 until scored
    wanted = np.empty((side, side), np.bool_)
    window = np.empty(len(by_cell), np.float32)
    taken = np.zeros((down, across), np.bool_)
    count = 0
    for n in range(len(peaks)):
        top, left = peaks[n, 0] - middle, peaks[n, 1] - middle
        height = scores[peaks[n, 0], peaks[n, 1]]
        best[:] = -1
        wanted[:] = False
        wanted[middle, middle] = pending = True
        highest = 0.0
        while pending:
            first = best[middle, middle] < 0
            for r in range(max(0, -top), min(side, down - top)):
                for c in range(max(0, -left), min(side, across - left)):
                    if wanted[r, c] and best[r, c] < 0:
                        best[r, c] = _score_all(
                            coarse,
                            gains,
                            by_cell,
                            bounds,
                            allowed,
                            top + r,
                            left + c,
                            window,
                            raw[r, c],
                        )
                        if 0 < r < side - 1 and 0 < c < side - 1:
                            highest = max(highest, best[r, c])
            pending, search = False, first and highest > _WORTH_SEARCHING * floor
            if highest <= _WORTH_CLIMBING * floor:
                break
            for r in range(max(1, -top), min(side - 1, down - top)):
                for c in range(max(1, -left), min(side - 1, across - left)):
                    if search and scores[top + r, left + c] > _HIGH_GROUND * height:
                        wanted[r, c] = pending = True
                    elif _is_top(best, r, c, _HIGH_GROUND * max(highest, floor)):
                        for i in range(9):
                            pending |= not wanted[r + i // 3 - 1, c + i % 3 - 1]
                            wanted[r + i // 3 - 1, c + i % 3 - 1] = True

        for _ in range(3):  # the highest places, each clear of those before
            row, col, score = -1, -1, max(_HIGH_GROUND * highest, floor)
            for r in range(1, side - 1):
                for c in range(1, side - 1):
                    if best[r, c] <= score or taken[top + r, left + c]:
                        continue
                    if best[r, c] > _HIGH_SLOPE * highest or _is_top(best, r, c, score):
                        row, col, score = r, c, best[r, c]
            if row < 0:
                break
            y, x = top + row, left + col
            taken[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = True
            corners[count, 0] = (top + row - pad_rows) * reduce
            corners[count, 1] = (left + col - pad_cols) * reduce
            heights[count, 0], heights[count, 1] = height, best[row, col]
            _choose(raw, best, row, col, reduce, lists[count])
            count += 1
    return corners[:count], heights[:count], lists[:count]
