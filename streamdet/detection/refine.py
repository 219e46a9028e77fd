"""Exact normalised scores at the candidates: each shortlisted filter climbs to its own peak."""

from typing import Any, NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.detection.compiled import inner, kernel, vertex
from streamdet.detection.lanes import in_strips
from streamdet.detection.patch import Masks, Patch, load_patch, mask_runs, new_patch, score_around
from streamdet.detection.peaks import PEAK
from streamdet.detection.poses import TurnedFilters, neighbours

RIVALS = 6  # partitions per candidate that go on to the verifier
_RIVAL_SCORE = 0.8  # of the candidate's best
# After a few filters, a candidate must be near the floor, and nearer with each that is tried.
_FIRST_TRIES, _SLACK = 4, 0.8
_NEAR = 0.9  # of the floor: lower peaks are not worth a record


class Layout(NamedTuple):
    filters: np.ndarray  # (filters, channels, strips, rows, LANES)
    masks: Masks
    links: np.ndarray  # (filters, 5): its mask; its neighbours below and above in angle, in aspect
    poses: np.ndarray  # (filters, 6): angle, aspect, width, height, offset x, offset y
    window: tuple[int, int]  # rows and columns
    reach: int  # how far a filter may climb from its candidate
    partitions: int
    turns: bool


def lay_out(group: Group, turned: TurnedFilters, reduce: int) -> Layout:
    count, _, rows, cols = turned.filters.shape
    settings, reach = group.settings, max(6, reduce + reduce // 2 + 1)
    distinct: dict[bytes, int] = {}
    owners = [distinct.setdefault(mask.tobytes(), k) for k, mask in enumerate(turned.masks)]
    firsts, mask_ids = np.unique(owners, return_inverse=True)

    partitions, angles = settings.partitions, list(settings.angles)
    by_angle = neighbours(angles, 1.5 * np.diff(angles).max(initial=0))
    by_aspect = dict.fromkeys(range(len(partitions)), (-1, -1))
    for label in {p.label for p in partitions}:
        aspects = {
            i: p.aspect
            for i, p in enumerate(partitions)
            if p.label == label and p.aspect is not None
        }
        members = [*aspects, -1]
        for i, (below, above) in zip(aspects, neighbours([*aspects.values()], 100), strict=True):
            by_aspect[i] = (members[below], members[above])
    links, poses = [], []
    for k in range(count):
        a, p = divmod(k, len(partitions))
        turns = [-1 if b < 0 else b * len(partitions) + p for b in by_angle[a]]
        views = [-1 if q < 0 else k - p + q for q in by_aspect[p]]
        links.append([mask_ids[k], *turns, *views])
        part = partitions[p]
        aspect = np.nan if part.aspect is None else part.aspect
        poses.append([angles[a], aspect, part.width, part.height, part.offset_x, part.offset_y])
    return Layout(
        in_strips(turned.filters),
        mask_runs(turned.masks[firsts], 2 * reach + 3),
        np.array(links, np.int64),
        np.array(poses, np.float64),
        (rows, cols),
        reach,
        len(partitions),
        settings.turns,
    )


class _Climbs(NamedTuple):
    """What has been tried on the candidate in hand."""

    tops: np.ndarray  # (filters, 5): score, row, col, and the sub-cell offsets; NaN until climbed
    order: np.ndarray  # how many have climbed, and then which
    around: np.ndarray  # nine scores


@inner
def _climb(
    patch: Patch, layout: Layout, climbs: _Climbs, k: int, r: int, c: int, stride: int
) -> None:
    """Take filter `k` uphill from (r, c) in the patch.

    The first step is `stride` long, to get clear of the small tops that noise makes.
    """
    tops, order, work = climbs
    m, last = layout.links[k, 0], patch.moments.shape[1] - 2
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
        r, c, stride = y, x, 1
    # At the patch's edge, yield to a candidate that saw all round this top.
    tops[k, 0], tops[k, 1], tops[k, 2] = work[4] - 1e-5 * beyond, r, c
    tops[k, 3], tops[k, 4] = vertex(work[1], work[4], work[7]), vertex(work[3], work[4], work[5])
    order[0] += 1
    order[order[0]] = k


@inner
def _best_rival(
    climbs: _Climbs, allowed: np.ndarray, partitions: int, peaks: np.ndarray, least: float
) -> int:
    """The filter that climbed highest, above `least`, of a partition not in `peaks`; or -1."""
    best = -1
    for i in range(climbs.order[0]):
        k = climbs.order[i + 1]
        new = climbs.tops[k, 0] > least and allowed[k]
        for j in range(len(peaks) if new else 0):
            new = new and peaks[j].partition != k % partitions
        if new:
            best, least = k, climbs.tops[k, 0]
    return best


@inner
def _between(tops: np.ndarray, degrees: np.ndarray, k: int, below: int, above: int) -> float:
    """Filter `k`'s angle or aspect, moved towards its neighbour with the better score."""
    own = degrees[k]
    if below < 0 or above < 0:
        return own % 360
    part = vertex(tops[below, 0], tops[k, 0], tops[above, 0])
    gap = degrees[above] - own if part > 0 else own - degrees[below]
    return (own + part * (gap % 360)) % 360 % 360  # a tiny negative angle first rounds to 360


@inner
def _record(
    peak: Any, layout: Layout, tops: np.ndarray, k: int, top: int, left: int, step: float
) -> None:
    """Filter `k`'s top, in the patch whose first cell is (top, left). `peak.scale` is set."""
    (rows, cols), scale = layout.window, peak.scale
    links, pose = layout.links[k], layout.poses[k]
    peak.partition, peak.score = k % layout.partitions, tops[k, 0]
    peak.angle = _between(tops, layout.poses[:, 0], k, links[1], links[2])
    peak.aspect = _between(tops, layout.poses[:, 1], k, links[3], links[4])
    peak.top, peak.left = top + int(tops[k, 1]), left + int(tops[k, 2])
    peak.row, peak.col = peak.top + (rows - 1) / 2, peak.left + (cols - 1) / 2
    row, col = peak.row + tops[k, 3], peak.col + tops[k, 4]
    if layout.turns:  # upright windows stay on the grid, where no interpolation blurs them
        peak.row, peak.col = row, col
    cos, sin = scale * np.cos(np.radians(peak.angle)), scale * np.sin(np.radians(peak.angle))
    peak.x = (col + 0.5) * step - 0.5 + pose[4] * cos + pose[5] * sin
    peak.y = (row + 0.5) * step - 0.5 - pose[4] * sin + pose[5] * cos
    peak.width, peak.height = pose[2] * scale, pose[3] * scale


@kernel
def refine(
    planes: np.ndarray,
    valid: np.ndarray,
    step: float,
    scale: float,
    corners: np.ndarray,
    heights: np.ndarray,
    shortlists: np.ndarray,
    layout: Layout,
    allowed: np.ndarray,
    min_score: float,
    stride: int,
) -> np.ndarray:
    """Return up to RIVALS peaks, of different partitions, for each candidate."""
    (rows, cols), middle, partitions = layout.window, layout.reach + 1, layout.partitions
    patch, filters = new_patch(layout.filters, layout.masks, 2 * middle + 1), len(layout.filters)
    tops = np.empty((filters, 5))
    climbs = _Climbs(tops, np.empty(filters + 1, np.int64), np.empty(9, np.float32))
    peaks = np.zeros(len(corners) * RIVALS, PEAK)
    count = 0
    for n in range(len(corners)):
        top, left, shortlist = corners[n, 0] - middle, corners[n, 1] - middle, shortlists[n]
        load_patch(patch, planes, valid, top, left, rows, cols)
        tops[:, 0], climbs.order[0], highest = np.nan, 0, 0.0
        for i in range(len(shortlist)):
            if stride == 1 and i >= _FIRST_TRIES and highest < (1 - _SLACK / i) * min_score:
                break
            k, down, across = int(shortlist[i, 0]), int(shortlist[i, 1]), int(shortlist[i, 2])
            if k >= 0 and np.isnan(tops[k, 0]):
                _climb(patch, layout, climbs, k, middle + down, middle + across, stride)
                highest = max(highest, tops[k, 0])
        first = count
        while count - first < RIVALS and highest >= _NEAR * min_score:
            least = _RIVAL_SCORE * peaks[first].score
            best = _best_rival(climbs, allowed, partitions, peaks[first:count], least)
            if best < 0:
                break
            r, c, before = int(tops[best, 1]), int(tops[best, 2]), climbs.order[0]
            for i in range(1, 5):
                other = layout.links[best, i]
                if other >= 0 and np.isnan(tops[other, 0]):
                    _climb(patch, layout, climbs, other, r, c, 1)
            if climbs.order[0] == before:  # or else a neighbour that was not listed may do better
                peak = peaks[count]
                peak.candidate, peak.scale, peak.correntropy = n, scale, np.nan
                peak.screen_score, peak.shortlist_score = heights[n, 0], heights[n, 1]
                _record(peak, layout, tops, best, top, left, step)
                count += 1
    return peaks[:count]
