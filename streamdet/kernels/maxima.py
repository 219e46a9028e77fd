"""The peaks of a map of scores."""

import numpy as np

from streamdet.kernels.jit import inline, kernel


def ranked_maxima(scores: np.ndarray, floor: float, radius: int) -> np.ndarray:
    """The highest places within `radius`, best first, as indices into the flat map."""
    found = _local_maxima(scores, floor, radius)
    return found[(-scores.ravel()[found]).argsort(kind="stable")]


@kernel
def _local_maxima(scores: np.ndarray, floor: float, radius: int) -> np.ndarray:
    """Of equal scores, the first wins."""
    rows, cols = scores.shape
    found = np.empty((rows // (radius + 1) + 1) * (cols // (radius + 1) + 1), np.int64)
    count, least = 0, np.float32(max(floor, 0))
    likely = np.zeros(cols // 8 + 1, np.uint64)  # a byte for each column, to skip eight at once
    flags = likely.view(np.bool_)
    for r in range(rows):
        above, line, below = scores[max(r - 1, 0)], scores[r], scores[min(r + 1, rows - 1)]
        for c in range(cols):
            flags[c] = (line[c] > least) & (line[c] >= above[c]) & (line[c] >= below[c])
        for c in range(cols - 1):
            flags[c] &= line[c] >= line[c + 1]
        for c in range(cols - 1):
            flags[c + 1] &= line[c + 1] > line[c]
        for word in range(likely.size):
            for c in range(8 * word, 8 * word + 8 if likely[word] else 0):
                if flags[c] and _is_highest(scores, r, c, radius):
                    found[count] = r * cols + c
                    count += 1
    return found[:count]


@inline
def _is_highest(scores: np.ndarray, r: int, c: int, radius: int) -> bool:
    score, beaten = scores[r, c], False
    for y in range(max(r - radius, 0), min(r + radius + 1, len(scores))):
        for x in range(max(c - radius, 0), min(c + radius + 1, scores.shape[1])):
            earlier = (y < r) | ((y == r) & (x < c))
            beaten |= (scores[y, x] > score) | ((scores[y, x] == score) & earlier)
    return not beaten
