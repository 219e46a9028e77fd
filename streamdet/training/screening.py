"""Chooses the cheapest screen that finds what a search with no shortcuts finds."""

import math

import numpy as np

from streamdet.bank import Group, Screening
from streamdet.detection.correlator import principal_axes
from streamdet.detection.decide import suppress
from streamdet.detection.features import Picture
from streamdet.detection.poses import turn_filters
from streamdet.detection.screen import Screen, coarsen
from streamdet.detection.search import GroupSearch
from streamdet.training.cost import frame_cost_ns
from streamdet.training.evidence import at_target
from streamdet.training.families import spread
from streamdet.training.parallel import each
from streamdet.training.probes import Probe
from streamdet.training.scenery import Tile

_REDUCTIONS = (8, 6, 4, 3, 2, 1)
_RANKS = (2, 4, 6, 8, 12, 16, 24, 32, 48)
_SHORTLISTS = (8, 16, 32, 64, 128)
_LEAST_CELLS = 5  # a side of a coarse filter
_LEAST_MARGIN = 0.4  # a screen that sees less of a target than this is too blind to trust
_MOST_LOST = 0.005  # of the targets that the thorough search accepts
# Unknown objects and false alarms are less like the filters than any probe, and must agree too.
_MOST_MARGIN = {"screen": 0.88, "shortlist": 0.92}
_SAFETY = 0.96  # on the margins, for targets fainter or more hemmed in than any probe


def _reductions(group: Group, least_energy: float) -> list[int]:
    """Those that leave the filters enough cells and enough of their energy, coarsest first."""
    found = []
    for reduce in _REDUCTIONS[:-1]:
        kept = np.square(coarsen(group.filters, reduce)).sum(axis=(1, 2, 3)) / reduce**2
        if min(group.masks.shape[1:]) >= _LEAST_CELLS * reduce and np.median(kept) >= least_energy:
            found.append(reduce)
    return [*found, 1]


def generous_screening(group: Group) -> Screening:
    """A safe guess, for use while training, when only the few best candidates are wanted."""
    cells = math.sqrt(group.masks[0].size)
    reduce = next(r for r in _reductions(group, 0.45) if r == 1 or cells >= 9 * r)
    strengths = principal_axes(coarsen(group.filters, reduce).reshape(len(group.filters), -1))[0]
    rank = 1 + int((np.cumsum(strengths**2) < 0.9 * np.square(strengths).sum()).sum())
    rank = min(24, rank + 16 * group.settings.turns)
    return Screening(reduce=reduce, rank=rank, shortlist=24, shortlist_margin=0.9)


def choose_screening(
    group: Group, level: float, probes: list[Probe], tiles: list[Tile], frame_shape: tuple[int, int]
) -> Screening:
    """`probes` and `tiles` are new to `group`, whose threshold is the logit `level`."""
    turned = turn_filters(group)
    count, scales = len(turned.filters), len(group.settings.scales)
    targets = [probe for probe in probes if probe.is_target]
    most = int(np.clip(2e5 / (count * scales), 30, 500))
    trials = [(targets[i], targets[i].picture()) for i in spread(np.arange(len(targets)), most)]
    grounds = [tiles[i] for i in spread(np.arange(len(tiles)), 8)]

    def best_peak(search: GroupSearch, probe: Probe, picture: Picture) -> np.void | None:
        peaks = search.find(picture, group.settings.decision.min_score, keep=4)
        peaks = suppress(peaks[at_target(peaks, probe)], limit=1)
        return peaks[0] if len(peaks) else None

    loose = {"screen_margin": _LEAST_MARGIN, "shortlist_margin": _LEAST_MARGIN}
    thorough = GroupSearch(group, Screening(rank=_RANKS[-1]).model_copy(update=loose), turned)
    answers = each(lambda trial: (*trial, best_peak(thorough, *trial)), trials)
    # The closest calls come first, so that a poor screen fails at once.
    wanted = sorted(
        (
            (probe, picture, peak)
            for probe, picture, peak in answers
            if peak is not None and peak["logit"] >= level
        ),
        key=lambda answer: answer[2]["logit"],
    )
    labels = [partition.label for partition in group.settings.partitions]

    def finds(screening: Screening) -> list[np.void] | None:
        """Its peaks at the wanted targets; None if it loses too many."""
        search = GroupSearch(group, screening, turned)
        kept: list[np.void] = []
        lost = 0
        for start in range(0, len(wanted), 50):
            some = wanted[start : start + 50]
            for (*_, exact), peak in zip(
                some, each(lambda w: best_peak(search, *w[:2]), some), strict=True
            ):
                if (
                    peak is None
                    or labels[peak["partition"]] != labels[exact["partition"]]
                    or peak["logit"] - level < 0.4 * (exact["logit"] - level) - 0.1
                ):
                    lost += 1
                else:
                    kept.append(peak)
            if lost > _MOST_LOST * len(wanted):
                return None
        return kept

    def checked(screening: Screening) -> Screening | None:
        """With its margins set; None if it loses targets."""
        # Whatever the probes show, the view that the basis holds worst must get through.
        held = Screen(turned, screening).correlator.least_held
        if held < _LEAST_MARGIN or not (kept := finds(screening.model_copy(update=loose))):
            return None
        # Only a target near the floor can be lost to a margin.
        weak = np.sort(np.array(kept), order="score")[: max(30, len(kept) // 3)]
        margins = {}
        for stage, most in _MOST_MARGIN.items():
            ratios = weak[f"{stage}_score"] / weak["score"]
            margins[f"{stage}_margin"] = min(_SAFETY * float(np.percentile(ratios, 3)), most)
        margins["screen_margin"] = min(margins["screen_margin"], 1.2 * held)
        screening = screening.model_copy(update=margins)
        return screening if min(margins.values()) >= _LEAST_MARGIN and finds(screening) else None

    def cost(screening: Screening, tiles: list[Tile]) -> float:
        return frame_cost_ns(group, turned, screening, tiles, frame_shape)

    best, least = Screening(), math.inf
    for reduce in _reductions(group, 0.15) if wanted else ():
        lengths = [n for n in _SHORTLISTS if n < count] + [count] * (count <= _SHORTLISTS[-1])
        widest = Screening(reduce=reduce, rank=_RANKS[-1], screen_margin=0.6)
        length = next(
            (n for n in lengths if finds(widest.model_copy(update={"shortlist": n}))), None
        )
        if length is None:
            continue
        before, previous = least, math.inf
        for rank in [r for r in _RANKS if r < count] + [None] * (count <= _RANKS[-1]):
            # Half as long again as these probes needed, for the targets that they do not show.
            option = Screening(reduce=reduce, rank=rank, shortlist=length * 3 // 2)
            if cost(option, []) > least:
                break
            if found := checked(option):
                if (price := cost(found, grounds)) > previous:
                    break
                previous = price
                if price < least:
                    best, least = found, price
        if least == before < math.inf:  # finer screens only cost more from here
            break
    return best
