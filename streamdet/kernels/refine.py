"""Exact normalised scores at the candidates: each shortlisted filter climbs to its own peak."""

from typing import Any, NamedTuple

import numpy as np

from streamdet.kernels.jit import inline, kernel
from streamdet.kernels.loops import vertex
from streamdet.kernels.patch import Masks, Patch, load_patch, new_patch, score_around
from streamdet.peaks import PEAK

# What one filter stands for. Its neighbours are other filters, or -1.
POSE = np.dtype(
    [(name, "f8") for name in ("angle", "aspect", "width", "height", "offset_x", "offset_y")]
    + [(name, "i8") for name in ("mask", "angle_below", "angle_above")]
    + [(name, "i8") for name in ("aspect_below", "aspect_above")]
)
# Where a filter's climb ended, and the offsets within that cell. The score is NaN until it climbs.
_TOP = np.dtype([("score", "f8"), ("row", "i8"), ("col", "i8"), ("down", "f8"), ("across", "f8")])


class Layout(NamedTuple):
    filters: np.ndarray  # (filters, channels, strips, rows, WIDTH)
    masks: Masks
    poses: np.ndarray  # a POSE for each filter
    window: tuple[int, int]  # rows and columns
    reach: int  # how far a filter may climb from its candidate
    partitions: int
    turns: bool
    # `bank.Search` explains these.
    rivals: int
    rival_score: float
    first_tries: int
    slack: float
    near: float
    worth_retrying: float


class _Climbs(NamedTuple):
    """What has been tried on the candidate in hand."""

    tops: np.ndarray  # a _TOP for each filter
    order: np.ndarray  # how many have climbed, and then which
    around: np.ndarray  # nine scores


@inline
def _climb(
    patch: Patch, layout: Layout, climbs: _Climbs, k: int, r: int, c: int, stride: int, least: float
) -> None:
    """Take filter `k` uphill from (r, c) in the patch, unless its first step ends under `least`.

    The first step is `stride` long, to get clear of the small tops that noise makes.
    """
    tops, order, work = climbs
    m, last = layout.poses[k].mask, patch.moments.shape[1] - 2
    reached = np.float32(-np.inf)
    while True:
        score_around(patch, layout.filters[k], layout.masks, m, r, c, stride, work)
        reached = max(reached, work[4])  # it only rises, so rounding cannot make a loop
        y, x, beyond = r, c, False
        for i in range(9):
            row, col = r + (i // 3 - 1) * stride, c + (i % 3 - 1) * stride
            inside = (min(row, col) >= 1) & (max(row, col) <= last)
            beyond |= (work[i] > reached) & ~inside
            if (work[i] > reached) & inside:
                reached, y, x = work[i], row, col
        if y == r and x == c and stride == 1:
            break
        if reached < least:
            return
        r, c, stride = y, x, 1
    # At the patch's edge, yield to a candidate that saw all round this top.
    tops[k].score, tops[k].row, tops[k].col = work[4] - 1e-5 * beyond, r, c
    tops[k].down, tops[k].across = (
        vertex(work[1], work[4], work[7]),
        vertex(work[3], work[4], work[5]),
    )
    order[0] += 1
    order[order[0]] = k


@inline
def _best_rival(
    climbs: _Climbs, allowed: np.ndarray, partitions: int, peaks: np.ndarray, least: float
) -> int:
    """The filter that climbed highest, above `least`, of a partition not in `peaks`; or -1."""
    best = -1
    for i in range(climbs.order[0]):
        k = climbs.order[i + 1]
        new = climbs.tops[k].score > least and allowed[k]
        for j in range(len(peaks) if new else 0):
            new = new and peaks[j].partition != k % partitions
        if new:
            best, least = k, climbs.tops[k].score
    return best


@inline
def _between(tops: np.ndarray, degrees: np.ndarray, k: int, below: int, above: int) -> float:
    """Filter `k`'s angle or aspect, moved towards its neighbour with the better score."""
    own = degrees[k]
    if below < 0 or above < 0:
        return own % 360
    part = vertex(tops[below].score, tops[k].score, tops[above].score)
    gap = degrees[above] - own if part > 0 else own - degrees[below]
    return (own + part * (gap % 360)) % 360 % 360  # a tiny negative angle first rounds to 360


@inline
def _record(
    peak: Any, layout: Layout, tops: np.ndarray, k: int, top: int, left: int, step: float
) -> None:
    """Filter `k`'s top, in the patch whose first cell is (top, left). `peak.scale` is set."""
    (rows, cols), scale = layout.window, peak.scale
    poses, pose = layout.poses, layout.poses[k]
    peak.partition, peak.score = k % layout.partitions, tops[k].score
    peak.angle = _between(tops, poses["angle"], k, pose.angle_below, pose.angle_above)
    peak.aspect = _between(tops, poses["aspect"], k, pose.aspect_below, pose.aspect_above)
    peak.top, peak.left = top + tops[k].row, left + tops[k].col
    peak.row, peak.col = peak.top + (rows - 1) / 2, peak.left + (cols - 1) / 2
    row, col = peak.row + tops[k].down, peak.col + tops[k].across
    if layout.turns:  # upright windows stay on the grid, where no interpolation blurs them
        peak.row, peak.col = row, col
    cos, sin = scale * np.cos(np.radians(peak.angle)), scale * np.sin(np.radians(peak.angle))
    peak.x = (col + 0.5) * step - 0.5 + pose.offset_x * cos + pose.offset_y * sin
    peak.y = (row + 0.5) * step - 0.5 - pose.offset_x * sin + pose.offset_y * cos
    peak.width, peak.height = pose.width * scale, pose.height * scale


@kernel
def refine(
    planes: np.ndarray,
    valid: np.ndarray,
    step: float,
    scale: float,
    candidates: np.ndarray,
    shortlists: np.ndarray,
    layout: Layout,
    allowed: np.ndarray,
    min_score: float,
    stride: int,
) -> np.ndarray:
    """Return up to `layout.rivals` peaks, of different partitions, for each candidate."""
    (rows, cols), middle, partitions = layout.window, layout.reach + 1, layout.partitions
    patch, filters = new_patch(layout.filters, layout.masks, 2 * middle + 1), len(layout.filters)
    tops = np.empty(filters, _TOP)
    climbs = _Climbs(tops, np.empty(filters + 1, np.int64), np.empty(9, np.float32))
    peaks = np.zeros(len(candidates) * layout.rivals, PEAK)
    count = 0
    for n in range(len(candidates)):
        candidate, shortlist = candidates[n], shortlists[n]
        top, left = candidate.top - middle, candidate.left - middle
        load_patch(patch, planes, valid, top, left, rows, cols)
        climbs.order[0], highest = 0, 0.0
        for k in range(filters):
            tops[k].score = np.nan
        for i in range(len(shortlist)):
            late = stride == 1 and i >= layout.first_tries
            if late and highest < (1 - layout.slack / i) * min_score:
                break
            k, down, across = shortlist[i].filter, shortlist[i].down, shortlist[i].across
            if k >= 0 and np.isnan(tops[k].score):
                least = (
                    layout.worth_retrying * highest
                    if stride > 1 and layout.worth_retrying
                    else -np.inf
                )
                _climb(patch, layout, climbs, k, middle + down, middle + across, stride, least)
                highest = tops[k].score if tops[k].score > highest else highest
        first = count
        while count - first < layout.rivals and highest >= layout.near * min_score:
            least = layout.rival_score * peaks[first].score
            best = _best_rival(climbs, allowed, partitions, peaks[first:count], least)
            if best < 0:
                break
            r, c, before = tops[best].row, tops[best].col, climbs.order[0]
            pose = layout.poses[best]
            for other in (pose.angle_below, pose.angle_above, pose.aspect_below, pose.aspect_above):
                if other >= 0 and np.isnan(tops[other].score):
                    _climb(patch, layout, climbs, other, r, c, 1, -np.inf)
            if climbs.order[0] == before:  # or else a neighbour that was not listed may do better
                peak = peaks[count]
                peak.candidate, peak.scale = n, scale
                peak.screen_score = candidate.screen_score
                peak.shortlist_score = candidate.shortlist_score
                _record(peak, layout, tops, best, top, left, step)
                count += 1
    return peaks[:count]
