"""Overlap suppression, and the scale between two levels of the pyramid."""

from typing import Any

import numpy as np

from streamdet.detection.compiled import inner, kernel, vertex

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


@inner
def _visible(peak: Any, shape: tuple[float, float]) -> tuple[float, ...]:
    """An upright box without what lies outside the frame, where nothing tells two objects apart."""
    left, right = max(peak.x - peak.width / 2, -0.5), min(peak.x + peak.width / 2, shape[1] - 0.5)
    top, bottom = max(peak.y - peak.height / 2, -0.5), min(peak.y + peak.height / 2, shape[0] - 0.5)
    if peak.angle != 0 or right <= left or bottom <= top:
        return peak.x, peak.y, peak.width, peak.height, peak.angle
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0.0


def suppress(
    peaks: np.ndarray,
    shape: tuple[float, float],
    min_logit: float = -np.inf,
    limit: int | None = None,
) -> np.ndarray:
    """Return the peaks that reach `min_logit` and that no better one overlaps, best first.

    `shape` is the frame's rows and columns.
    """
    passing = np.flatnonzero(peaks["logit"] >= min_logit)
    by_merit = passing[(-peaks["logit"][passing]).argsort(kind="stable")]
    return _suppress(
        peaks,
        (float(shape[0]), float(shape[1])),
        by_merit,
        peaks["y"].argsort(),
        len(peaks) if limit is None else limit,
    )


@kernel
def _suppress(
    peaks: np.ndarray,
    shape: tuple[float, float],
    by_merit: np.ndarray,
    by_row: np.ndarray,
    limit: int,
) -> np.ndarray:
    kept = np.empty(min(limit, len(by_merit)), peaks.dtype)
    alive = np.ones(len(peaks), np.bool_)
    place = np.empty_like(by_row)
    reach = 0.0
    for i in range(len(peaks)):
        place[by_row[i]] = i
        reach = max(reach, peaks[i].width ** 2 + peaks[i].height ** 2)
    reach = np.sqrt(reach)
    scores, scales = np.empty(3), np.empty(3)  # of the levels below, at and above a kept peak
    count, lowest = 0, peaks[by_merit[-1]].logit if len(by_merit) else np.inf
    for i in by_merit:
        a = peaks[i]
        if count == len(kept) or a.logit == -np.inf:
            break
        if not alive[i]:
            continue
        box = _visible(a, shape)
        scores[:] = -np.inf
        start = place[i]
        while start > 0 and a.y - peaks[by_row[start - 1]].y < reach:
            start -= 1
        for j in by_row[start:]:
            b = peaks[j]
            if b.y - a.y > reach:
                break
            if not alive[j] or abs(b.x - a.x) > reach:
                continue
            side = b.level - a.level + 1
            kin = b.group == a.group and b.partition == a.partition and 0 <= side <= 2
            if b.logit < lowest and not kin:  # it can neither be kept nor tell the scale
                continue
            shared = overlap(box, _visible(b, shape))
            alive[j] = shared <= a.overlap
            if kin and shared > 0.6 and b.score > scores[side]:
                scores[side], scales[side] = b.score, b.scale
        kept[count] = a
        part = vertex(scores[0], a.score, scores[2])
        if part != 0:
            growth = (scales[2] / scales[0]) ** (part / 2)
            b = kept[count]
            b.scale, b.width, b.height = a.scale * growth, a.width * growth, a.height * growth
        count += 1
    return kept[:count]
