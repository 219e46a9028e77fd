"""The refine stage of a normalised group: exact scores at the screen's candidates."""

import numpy as np

from streamdet.bank import Group
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.screen import Candidates
from streamdet.kernels.jit import kernel
from streamdet.kernels.patch import mask_runs
from streamdet.kernels.refine import POSE, Layout
from streamdet.kernels.shortlist import ENTRY
from streamdet.kernels.simd import in_strips
from streamdet.peaks import pick


def lay_out(group: Group, turned: TurnedFilters, reduce: int) -> Layout:
    count, _, rows, cols = turned.filters.shape
    search, reach = group.search, max(6, reduce + reduce // 2 + 1)
    distinct: dict[bytes, int] = {}
    owners = [distinct.setdefault(mask.tobytes(), k) for k, mask in enumerate(turned.masks)]
    firsts, mask_ids = np.unique(owners, return_inverse=True)

    partitions, angles = group.partitions, list(group.angles)
    by_angle = _neighbours(angles, 1.5 * np.diff(angles).max(initial=0))
    by_aspect = dict.fromkeys(range(len(partitions)), (-1, -1))
    for label in {p.label for p in partitions}:
        aspects = {
            i: p.aspect
            for i, p in enumerate(partitions)
            if p.label == label and p.aspect is not None
        }
        members = [*aspects, -1]
        for i, (below, above) in zip(aspects, _neighbours([*aspects.values()], 100), strict=True):
            by_aspect[i] = (members[below], members[above])
    poses = []
    for k in range(count):
        a, p = divmod(k, len(partitions))
        turns = [-1 if b < 0 else b * len(partitions) + p for b in by_angle[a]]
        views = [-1 if q < 0 else k - p + q for q in by_aspect[p]]
        part = partitions[p]
        aspect = np.nan if part.aspect is None else part.aspect
        box = part.width, part.height, part.offset_x, part.offset_y
        poses.append((angles[a], aspect, *box, mask_ids[k], *turns, *views))
    return Layout(
        in_strips(turned.filters),
        mask_runs(turned.masks[firsts], 2 * reach + 3),
        np.array(poses, POSE),
        (rows, cols),
        reach,
        len(partitions),
        group.turns,
        search.rivals,
        search.rival_score,
        search.first_tries,
        search.slack,
        search.near,
        search.worth_retrying,
    )


def _neighbours(degrees: list[float], widest_gap: float) -> list[tuple[int, int]]:
    """For each of `degrees`, the indices of the next below and above round the circle, or -1."""
    order = sorted(range(len(degrees)), key=lambda i: degrees[i] % 360)
    found = [[-1, -1] for _ in degrees]
    for below, above in zip(order, order[1:] + order[:1], strict=True):
        if 0 < (degrees[above] - degrees[below]) % 360 <= widest_gap:
            found[below][1], found[above][0] = above, below
    return [(below, above) for below, above in found]


def close_calls(group: Group, peaks: np.ndarray, candidates: Candidates) -> np.ndarray:
    """The best peak of each candidate that ends near the threshold, to try more filters there.

    A shortlist or a climb that went slightly wrong matters only to these, and they are few.
    """
    search, borderline = group.search, group.decision.borderline
    if borderline is None or not len(peaks):
        return peaks[:0]
    filters = len(group.partitions) * len(group.angles)
    logits = borderline - search.far_below, borderline - search.below, borderline + search.above
    close = _close_calls(peaks, candidates.shortlists, filters, logits, search.compared)
    if len(close) > (most := search.second_looks + len(candidates.places) // 16):
        close = close[np.abs(peaks["logit"][close] - borderline).argsort(kind="stable")[:most]]
    return pick(peaks, close)


def with_filters(close: np.ndarray, candidates: Candidates, filters: np.ndarray) -> Candidates:
    """Candidates at those peaks, each with a row of `filters` after its own shortlist."""
    places, own = (each[close["candidate"]] for each in candidates)
    places["top"], places["left"] = close["top"], close["left"]
    lists = np.zeros((len(close), own.shape[1] + filters.shape[1]), ENTRY)
    lists["filter"] = np.hstack([own["filter"], filters])
    return Candidates(places, lists)


@kernel
def _close_calls(
    peaks: np.ndarray,
    shortlists: np.ndarray,
    filters: int,
    logits: tuple[float, float, float],
    compared: int,
) -> np.ndarray:
    far_below, below, above = logits
    close, count, best = np.empty(len(peaks), np.int64), 0, 0
    for i in range(len(peaks)):
        if peaks[i].candidate != peaks[best].candidate or peaks[i].logit > peaks[best].logit:
            best = i
        if i + 1 < len(peaks) and peaks[i + 1].candidate == peaks[i].candidate:
            continue
        listed = min(filters // 4, shortlists.shape[1] - 1)
        narrow = listed < filters // 4 or shortlists[peaks[i].candidate, listed].filter < 0
        if (far_below if narrow else below) < peaks[best].logit < above:
            new = True  # several candidates may have climbed to one place
            for j in close[max(count - compared, 0) : count]:
                new &= peaks[j].top != peaks[best].top or peaks[j].left != peaks[best].left
            close[count] = best
            count += new
    return close[:count]
