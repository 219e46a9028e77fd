"""Exact normalised scores at the candidates: each shortlisted filter climbs to its own peak."""

from typing import Any, NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.detection.compiled import kernel, leaf, vertex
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
    sizes: np.ndarray  # rows, cols, reach, partitions, whether the group turns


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
        np.array([rows, cols, reach, len(partitions), settings.turns], np.int64),
    )


@leaf
def _climb(
    patch: Patch, layout: Layout, k: int, r: int, c: int, stride: int, work: np.ndarray
) -> tuple[float, float, float, float, float]:
    """Take filter `k` uphill from (r, c): its top score, that place, and the offsets within it.

    The first step is `stride` long, to get clear of the small tops that noise makes.
    """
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
    score = work[4] - 1e-5 * beyond
    return score, r, c, vertex(work[1], score, work[7]), vertex(work[3], score, work[5])


@leaf
def _between(tops: np.ndarray, layout: Layout, k: int, which: int) -> float:
    """Filter `k`'s angle (0) or aspect (1), moved towards its neighbour with the better score."""
    below, above = layout.links[k, 1 + 2 * which], layout.links[k, 2 + 2 * which]
    own = layout.poses[k, which]
    if below < 0 or above < 0:
        return own % 360
    part = vertex(tops[below, 0], tops[k, 0], tops[above, 0])
    gap = layout.poses[above, which] - own if part > 0 else own - layout.poses[below, which]
    return (own + part * (gap % 360)) % 360 % 360  # a tiny negative angle first rounds to 360


@leaf
def _rivals(
    patch: Patch,
    layout: Layout,
    shortlist: np.ndarray,
    allowed: np.ndarray,
    min_score: float,
    stride: int,
    work: tuple[np.ndarray, np.ndarray, np.ndarray],
    peaks: np.ndarray,
) -> int:
    """Fill in the first few `peaks`, with their places in the patch, and return how many."""
    tops, climbed, scores = work
    middle, partitions = layout.sizes[2] + 1, layout.sizes[3]
    tried = listed = count = 0
    highest = 0.0
    while count < RIVALS:
        k, r, c, leap = -1, middle, middle, 1
        if listed < len(shortlist):
            k, leap = int(shortlist[listed, 0]), stride
            r, c = r + int(shortlist[listed, 1]), c + int(shortlist[listed, 2])
            behind = listed >= _FIRST_TRIES and highest < (1 - _SLACK / listed) * min_score
            listed = len(shortlist) if behind and stride == 1 else listed + 1
            if k < 0 or (behind and stride == 1) or not np.isnan(tops[k, 0]):
                continue
        else:
            best, score = -1, _RIVAL_SCORE * peaks[0].score if count else 0.0
            for i in range(tried if highest >= _NEAR * min_score else 0):
                new = tops[climbed[i], 0] > score and allowed[climbed[i]]
                for j in range(count if new else 0):
                    new = new and peaks[j].partition != climbed[i] % partitions
                if new:
                    best, score = climbed[i], tops[climbed[i], 0]
            if best < 0:
                break
            # A neighbour that missed the shortlist may do better.
            r, c = int(tops[best, 1]), int(tops[best, 2])
            for i in range(1, 5):
                if layout.links[best, i] >= 0 and np.isnan(tops[layout.links[best, i], 0]):
                    k = layout.links[best, i]
            if k < 0:
                peak = peaks[count]
                peak.partition, peak.score, peak.top, peak.left = best % partitions, score, r, c
                peak.row, peak.col = tops[best, 3], tops[best, 4]
                peak.angle = _between(tops, layout, best, 0)
                peak.aspect = _between(tops, layout, best, 1)
                count += 1
                continue
        tops[k, 0], tops[k, 1], tops[k, 2], tops[k, 3], tops[k, 4] = _climb(
            patch, layout, k, r, c, leap, scores
        )
        highest, climbed[tried] = max(highest, tops[k, 0]), k
        tried += 1
    for i in range(tried):
        tops[climbed[i], 0] = np.nan
    return count


@leaf
def _place(peak: Any, layout: Layout, top: int, left: int, step: float, scale: float) -> None:
    """Move a peak from the patch whose first cell is (top, left) to the planes and the frame."""
    rows, cols, turns = layout.sizes[0], layout.sizes[1], layout.sizes[4]
    peak.top, peak.left = top + peak.top, left + peak.left
    centre = peak.top + (rows - 1) / 2, peak.left + (cols - 1) / 2
    row, col = centre[0] + peak.row, centre[1] + peak.col
    # Upright windows stay on the grid, where no interpolation blurs them.
    peak.row, peak.col = (row, col) if turns else centre
    cos, sin = scale * np.cos(np.radians(peak.angle)), scale * np.sin(np.radians(peak.angle))
    pose = layout.poses[peak.partition]
    peak.x = (col + 0.5) * step - 0.5 + pose[4] * cos + pose[5] * sin
    peak.y = (row + 0.5) * step - 0.5 - pose[4] * sin + pose[5] * cos
    peak.width, peak.height, peak.scale = pose[2] * scale, pose[3] * scale, scale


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
    patch = new_patch(layout.filters, layout.masks, 2 * layout.sizes[2] + 3)
    tops = np.full((len(layout.filters), 5), np.nan)  # what `_climb` gave for each filter
    peaks = np.zeros(len(corners) * RIVALS, PEAK)
    work = (tops, np.empty(len(tops), np.int64), np.empty(9, np.float32))
    count = 0
    for n in range(len(corners)):
        top, left = corners[n, 0] - layout.sizes[2] - 1, corners[n, 1] - layout.sizes[2] - 1
        load_patch(patch, planes, valid, top, left, layout.sizes[0], layout.sizes[1])
        first = count
        count += _rivals(
            patch, layout, shortlists[n], allowed, min_score, stride, work, peaks[count:]
        )
        for i in range(first, count):
            peak = peaks[i]
            peak.candidate, peak.screen_score, peak.shortlist_score = (
                n,
                heights[n, 0],
                heights[n, 1],
            )
            _place(peak, layout, top, left, step, scale)
    return peaks[:count]
