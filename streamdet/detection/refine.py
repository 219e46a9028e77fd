"""Exact normalised scores at the candidates: each shortlisted filter climbs to its own peak.

A score is ⟨h, f − mean⟩ / ‖f − mean‖ over the cells that are in the filter's mask and have data.

Filters are stored as (row, channel, column) with the same row length as the patch of features
around a candidate. Any shift of the window is then one offset into the flat patch, and a score is
one long inner product.
"""

from typing import NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.detection.compiled import dot, in_whole_lines, kernel, leaf, vertex
from streamdet.detection.peaks import PEAK
from streamdet.detection.poses import TurnedFilters, neighbours
from streamdet.detection.windows import is_flat

RIVALS = 6  # partitions per candidate that go on to the verifier
_RIVAL_SCORE = 0.8  # of the candidate's best
_LEAST_PRESENT = 0.4  # of a window; with less, a few cells could match by chance
# After a few filters, a candidate must be near the floor, and nearer with each that is tried.
_FIRST_TRIES, _SLACK = 4, 0.8
_NEAR = 0.9  # of the floor: lower peaks are not worth a record
_STEPS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


class Layout(NamedTuple):
    filters: np.ndarray  # (filters, rows · channels · pitch)
    masks: np.ndarray  # the distinct masks, laid out alike
    links: np.ndarray  # (filters, 5): its mask; its neighbours below and above in angle, in aspect
    poses: np.ndarray  # (filters, 6): angle, aspect, width, height, offset x, offset y
    sizes: np.ndarray  # rows, cols, reach, partitions, whether the group turns


def lay_out(group: Group, turned: TurnedFilters, reduce: int) -> Layout:
    count, channels, rows, cols = turned.filters.shape
    settings, reach = group.settings, max(6, reduce + reduce // 2 + 1)

    def flat(windows: np.ndarray) -> np.ndarray:
        out = np.zeros((len(windows), rows, channels, cols + 2 * reach), np.float32)
        out[..., :cols] = windows.transpose(0, 2, 1, 3)
        return in_whole_lines(out.reshape(len(windows), -1))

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
        flat(turned.filters),
        flat(turned.masks[firsts, None]),
        np.array(links, np.int64),
        np.array(poses, np.float64),
        np.array([rows, cols, reach, len(partitions), settings.turns], np.int64),
    )


class _Patch(NamedTuple):
    """The features around one candidate, and what has been worked out about them."""

    values: np.ndarray  # flat; zero where missing
    present: np.ndarray  # flat, 1 or 0
    state: np.ndarray  # the level taken off; whether any cell is missing; the row length; scratch
    moments: np.ndarray  # (masks, side, side, 2): mean and 1 / norm; NaN until known
    scores: np.ndarray  # (side, side), of the filter now climbing; NaN until known
    tops: np.ndarray  # (filters, 5): score, row, col, and the sub-cell offsets; NaN until climbed


@leaf
def _load(
    patch: _Patch, planes: np.ndarray, valid: np.ndarray, top: int, left: int, pitch: int
) -> None:
    channels, height, width = planes.shape
    rows = patch.values.size // (channels * pitch) - 2
    start, stop = max(left, 0), min(left + pitch, width)
    # Taking off a nearby value keeps a pedestal out of the float32 sums.
    level = planes[
        0, min(max(top + rows // 2, 0), height - 1), min(max(left + pitch // 2, 0), width - 1)
    ]
    missing = valid.size > 0 or stop - start < pitch or top < 0 or top + rows > height
    if missing:
        patch.values[:] = 0
        patch.present[:] = 0
    for y in range(max(top, 0), min(top + rows, height)):
        for k in range(channels):
            at = ((y - top) * channels + k) * pitch + start - left
            source, values, present = (
                planes[k, y, start:stop],
                patch.values[at:],
                patch.present[at:],
            )
            for c in range(source.size):
                values[c] = source[c] - level
            if missing:
                for c in range(source.size):
                    present[c] = not valid.size or valid[y, start + c]
                    values[c] *= present[c]
    patch.state[0], patch.state[1], patch.state[2] = level, missing, channels * pitch
    patch.moments[:] = np.nan
    patch.tops[:, 0] = np.nan


@leaf
def _moments(
    mask: np.ndarray, values: np.ndarray, present: np.ndarray, level: float, missing: bool
) -> tuple[float, float]:
    """The mean under `mask`, and one over the norm about it, or zero if there is no score."""
    area = total = energy = np.float32(0)
    for i in range(mask.size):
        area += mask[i]
        total += mask[i] * values[i]
        energy += mask[i] * values[i] * values[i]
    count = dot(mask, present) if missing else area
    mean = total / max(count, np.float32(1))
    energy -= mean * total
    if energy < 0.1 * mean * total:  # that difference has lost too many digits
        energy = np.float32(0)
        for i in range(mask.size):
            weight = mask[i] * present[i] if missing else mask[i]
            energy += weight * (values[i] - mean) * (values[i] - mean)
    if count < _LEAST_PRESENT * area or is_flat(float(energy), float(mean) + level, float(count)):
        return float(mean), 0.0
    return float(mean), 1 / np.sqrt(float(energy))


@leaf
def _climb(patch: _Patch, layout: Layout, k: int, r: int, c: int, stride: int) -> float:
    """Take filter `k` uphill from (r, c) in the patch, once a candidate; return its top score.

    The first step is `stride` long, to get clear of the small tops that noise makes.
    """
    if k < 0:
        return -np.inf
    values, present, state, moments, scores, tops = patch
    if not np.isnan(tops[k, 0]):
        return tops[k, 0]
    level, missing, pitch, side = state[0], state[1] != 0, int(state[2]), len(scores)
    h, m = layout.filters[k], layout.links[k, 0]
    scores[:] = np.nan
    around = state[3:]
    while True:
        highest = 0
        for i in range(len(_STEPS)):
            y, x = r + stride * _STEPS[i][0], c + stride * _STEPS[i][1]
            if not (0 <= y < side and 0 <= x < side):
                around[i] = -np.inf
                continue
            if np.isnan(scores[y, x]):
                at = y * pitch + x
                if np.isnan(moments[m, y, x, 0]):
                    moments[m, y, x, 0], moments[m, y, x, 1] = _moments(
                        layout.masks[m], values[at:], present[at:], level, missing
                    )
                product = dot(h, values[at:])
                if missing:  # the filter no longer sums to zero over what is left
                    product -= moments[m, y, x, 0] * dot(h, present[at:])
                scores[y, x] = min(product * moments[m, y, x, 1], 1)
            around[i] = scores[y, x]
            highest = i if around[i] > around[highest] else highest
            # Only a top needs its diagonals, in case it lies on a ridge.
            if i == 4 and highest and stride == 1:
                break
        if not highest and stride == 1:
            break
        r, c, stride = r + stride * _STEPS[highest][0], c + stride * _STEPS[highest][1], 1
    if min(r, c) == 0 or max(r, c) == side - 1:
        around[0] -= 1e-5  # at the patch's edge, yield to a candidate that saw all round this top
    tops[k, 0], tops[k, 1], tops[k, 2] = around[0], r, c
    tops[k, 3] = vertex(around[1], around[0], around[2])
    tops[k, 4] = vertex(around[3], around[0], around[4])
    return around[0]


@leaf
def _between(patch: _Patch, layout: Layout, k: int, which: int) -> float:
    """Filter `k`'s angle (0) or aspect (1), moved towards its neighbour with the better score."""
    below, above = layout.links[k, 1 + 2 * which], layout.links[k, 2 + 2 * which]
    own, r, c = layout.poses[k, which], int(patch.tops[k, 1]), int(patch.tops[k, 2])
    if below < 0 or above < 0:
        return own % 360
    before, after = _climb(patch, layout, below, r, c, 1), _climb(patch, layout, above, r, c, 1)
    part = vertex(before, patch.tops[k, 0], after)
    gap = layout.poses[above, which] - own if part > 0 else own - layout.poses[below, which]
    return (own + part * (gap % 360)) % 360 % 360  # a tiny negative angle first rounds to 360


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
    rows, cols, reach, partitions, turns = layout.sizes
    pitch, side = cols + 2 * reach, 2 * reach + 1
    size = (rows + side + 1) * planes.shape[0] * pitch  # two spare rows for the filters' padding
    patch = _Patch(
        np.zeros(size, np.float32),
        np.zeros(size, np.float32),
        np.empty(3 + len(_STEPS)),
        np.empty((len(layout.masks), side, side, 2), np.float32),
        np.empty((side, side)),
        np.empty((len(layout.filters), 5)),
    )
    peaks = np.zeros(len(corners) * RIVALS, PEAK)
    count = 0
    for n in range(len(corners)):
        top, left = corners[n, 0] - reach, corners[n, 1] - reach
        _load(patch, planes, valid, top, left, pitch)
        highest = 0.0
        for i, (k, down, across) in enumerate(shortlists[n]):
            if stride == 1 and i >= _FIRST_TRIES and highest < (1 - _SLACK / i) * min_score:
                break
            highest = max(highest, _climb(patch, layout, k, reach + down, reach + across, stride))
        first = count
        while count - first < RIVALS and highest >= _NEAR * min_score:
            best, score = -1, _RIVAL_SCORE * peaks[first].score
            for k in range(len(patch.tops)):
                if patch.tops[k, 0] > score and allowed[k]:
                    new = True
                    for i in range(first, count):
                        new = new and peaks[i].partition != k % partitions
                    if new:
                        best, score = k, patch.tops[k, 0]
            if best < 0:
                break
            climbed = 0
            r, c = int(patch.tops[best, 1]), int(patch.tops[best, 2])
            for other in layout.links[best, 1:]:
                if other >= 0 and np.isnan(patch.tops[other, 0]):
                    climbed += _climb(patch, layout, other, r, c, 1) > score
            if climbed:  # a neighbour that missed the shortlist does better
                continue
            peak, pose = peaks[count], layout.poses[best]
            count += 1
            peak.partition, peak.score, peak.scale = best % partitions, score, scale
            peak.candidate, peak.top, peak.left = n, top + r, left + c
            peak.screen_score, peak.shortlist_score = heights[n, 0], heights[n, 1]
            peak.angle, peak.aspect = (
                _between(patch, layout, best, 0),
                _between(patch, layout, best, 1),
            )
            peak.row, peak.col = top + r + (rows - 1) / 2, left + c + (cols - 1) / 2
            row, col = peak.row + patch.tops[best, 3], peak.col + patch.tops[best, 4]
            if turns:  # upright windows stay on the grid, where no interpolation blurs them
                peak.row, peak.col = row, col
            cos, sin = (
                scale * np.cos(np.radians(peak.angle)),
                scale * np.sin(np.radians(peak.angle)),
            )
            peak.x = (col + 0.5) * step - 0.5 + pose[4] * cos + pose[5] * sin
            peak.y = (row + 0.5) * step - 0.5 - pose[4] * sin + pose[5] * cos
            peak.width, peak.height = pose[2] * scale, pose[3] * scale
    return peaks[:count]
