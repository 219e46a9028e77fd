"""How much boxes overlap, and which are left when each hides those that it overlaps."""

from typing import Any

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating, kernel

_GRID = 10  # points a side at which a box is sampled


@kernel
def overlap(a: tuple[float, ...], b: tuple[float, ...]) -> float:
    """Intersection over union, to a few percent, of two boxes (x, y, width, height, angle)."""
    if a[2] * a[3] < b[2] * b[3]:
        a, b = b, a
    if np.hypot(b[0] - a[0], b[1] - a[1]) > (np.hypot(a[2], a[3]) + np.hypot(b[2], b[3])) / 2:
        return 0.0
    cos, sin = np.cos(np.radians(a[4])), np.sin(np.radians(a[4]))
    x, y = (b[0] - a[0]) * cos - (b[1] - a[1]) * sin, (b[0] - a[0]) * sin + (b[1] - a[1]) * cos
    cos, sin = np.cos(np.radians(b[4] - a[4])), np.sin(np.radians(b[4] - a[4]))
    inside = 0
    for i in range(_GRID):
        for j in range(_GRID):
            # Each row and column is staggered, so that upright boxes meet 100 distinct offsets.
            u = ((j + (i + 0.5) / _GRID) / _GRID - 0.5) * b[2]
            v = ((i + (j + 0.5) / _GRID) / _GRID - 0.5) * b[3]
            inside += (
                abs(x + u * cos + v * sin) < a[2] / 2 and abs(y - u * sin + v * cos) < a[3] / 2
            )
    shared = inside / _GRID**2 * b[2] * b[3]
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


@inline
def visible(peak: Any, shape: tuple[float, float]) -> tuple[float, ...]:
    """An upright box without what lies outside the frame, where nothing tells two objects apart."""
    left, right = max(peak.x - peak.width / 2, -0.5), min(peak.x + peak.width / 2, shape[1] - 0.5)
    top, bottom = max(peak.y - peak.height / 2, -0.5), min(peak.y + peak.height / 2, shape[0] - 0.5)
    if peak.angle != 0 or right <= left or bottom <= top:
        return peak.x, peak.y, peak.width, peak.height, peak.angle
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0.0


@inline_allocating
def rows_within(peaks: np.ndarray, by_row: np.ndarray, place: int, reach: float) -> np.ndarray:
    """The part of `by_row`, which sorts `peaks` by y, that is within `reach` of its `place`."""
    y, start, stop = peaks[by_row[place]].y, place, place
    while start > 0 and y - peaks[by_row[start - 1]].y < reach:
        start -= 1
    while stop < len(by_row) and peaks[by_row[stop]].y - y <= reach:
        stop += 1
    return by_row[start:stop]


def survivors(
    ranked: np.ndarray, shape: tuple[float, float], allowed: float = 0.0, limit: int | None = None
) -> np.ndarray:
    """The indices of the peaks that no earlier survivor overlaps, in a frame of that `shape`.

    An overlap counts if it is above both that survivor's own `overlap` and what is `allowed`.
    """
    size, most = (float(shape[0]), float(shape[1])), len(ranked) if limit is None else limit
    return _survivors(ranked, size, ranked["y"].argsort(), allowed, most)


@kernel
def _survivors(
    peaks: np.ndarray, shape: tuple[float, float], by_row: np.ndarray, allowed: float, limit: int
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
                alive[j] = overlap(box, visible(b, shape)) <= max(a.overlap, allowed)
        kept[count] = i
        count += 1
    return kept[:count]
