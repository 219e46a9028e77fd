"""Chooses the cheapest screen that finds what a thorough search finds."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from streamdet.bank import Group, Screening, Search
from streamdet.detection.correlator import principal_axes
from streamdet.detection.screen import Screen, coarsen
from streamdet.detection.search import GroupSearch
from streamdet.peaks import Wanted
from streamdet.training.parallel import each
from streamdet.training.rigid.backgrounds import Background
from streamdet.training.rigid.cost import frame_cost_ns
from streamdet.training.rigid.samples import Sample
from streamdet.training.rigid.trials import Trials
from streamdet.training.sampling import spread

_REDUCTIONS = (8, 6, 4, 3, 2, 1)
_RANKS = (2, 4, 6, 8, 12, 16, 24, 32, 48)
_SHORTLISTS = (8, 16, 32, 64, 128)
_FEW_FILTERS = 12  # correlating this many costs less than searching around a basis's peaks
_MOST_TRIALS = 1600
_LEAST_CELLS = 5  # a side of a coarse filter
_LEAST_MARGIN = 0.4  # a screen that sees less of a target than this is too blind to trust
_LOOSE: dict[str, Any] = {"screen_margin": _LEAST_MARGIN, "shortlist_margin": _LEAST_MARGIN}
_WORTH_FINER = 1.15  # a finer screen loses less than the trials can show, so it may cost this much
_MOST_LOST = 0.005  # of the targets that the thorough search accepts
# Unknown objects and false alarms are less like the filters than any sample, and must agree too.
_MOST_MARGIN = {"screen": 0.88, "shortlist": 0.92}
_SAFETY = 0.96  # on the margins, for targets fainter or more hemmed in than any sample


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
    if len(group.filters) * len(group.angles) <= _FEW_FILTERS:
        return Screening(reduce=reduce, shortlist_margin=0.9)
    strengths = principal_axes(coarsen(group.filters, reduce).reshape(len(group.filters), -1))[0]
    rank = 1 + int((np.cumsum(strengths**2) < 0.9 * np.square(strengths).sum()).sum())
    rank = min(24, rank + 16 * group.turns)
    return Screening(reduce=reduce, rank=rank, shortlist=24, shortlist_margin=0.9)


def _trials(
    groups: list[Group], level: float, samples: Callable[[int], list[Sample]]
) -> list[Trials]:
    """Of as many folds as it takes. Telling a loss of 0.5% from one of 1% needs many targets."""
    settings = groups[0]
    searched = len(settings.partitions) * len(settings.angles) * len(settings.scales)
    affordable = 4e8 / searched / max(groups[0].filters[0].size, 2000)
    room, trials = int(np.clip(affordable, 30, _MOST_TRIALS)), []
    for fold, group in enumerate(groups):
        targets = samples(fold) if room else []
        if chosen := [targets[i] for i in spread(np.arange(len(targets)), room)]:
            trials.append(Trials(group, level, chosen, Screening(rank=_RANKS[-1], **_LOOSE)))
            room -= len(chosen)
    return [fold for fold in trials if fold.wanted]


def _finds(trials: list[Trials], screening: Screening) -> list[np.void] | None:
    """Its peaks at the wanted targets; None if it loses too many."""
    kept, spare = [], _MOST_LOST * sum(len(fold.wanted) for fold in trials)
    for peak in chain.from_iterable(fold.repeat(screening) for fold in trials):
        if peak is not None:
            kept.append(peak)
        elif (spare := spare - 1) < 0:
            return None
    return kept


def _with_margins(trials: list[Trials], screening: Screening) -> Screening | None:
    """None if it loses targets."""
    # Whatever the samples show, the view that the basis holds worst must get through.
    held = Screen(trials[0].turned, screening, trials[0].group.search).correlator.least_held
    if held < _LEAST_MARGIN or not (kept := _finds(trials, screening.but(**_LOOSE))):
        return None
    # Only a target near the floor can be lost to a margin.
    weak = np.array(sorted(kept, key=lambda peak: peak["score"]))[: max(30, len(kept) // 3)]
    margins = {}
    for stage, most in _MOST_MARGIN.items():
        ratios = weak[f"{stage}_score"] / weak["score"]
        margins[f"{stage}_margin"] = min(_SAFETY * float(np.percentile(ratios, 3)), most)
    margins["screen_margin"] = min(margins["screen_margin"], 1.2 * held)
    for share in (1, 0.93):
        found = screening.but(**{key: share * m for key, m in margins.items()})
        if share * min(margins.values()) >= _LEAST_MARGIN and _finds(trials, found):
            return found
    return None


def _options(trials: list[Trials], reduce: int) -> list[Screening]:
    """The ranks to try at one resolution, lowest first, with a shortlist that is long enough."""
    count = len(trials[0].turned.filters)
    if count <= _FEW_FILTERS:
        return [Screening(reduce=reduce, shortlist=count)]
    ranks = [rank for rank in _RANKS if rank < count] + [None] * (count <= _RANKS[-1])
    for length in [n for n in _SHORTLISTS if n < count] + [count] * (count <= _SHORTLISTS[-1]):
        if _finds(trials, Screening(reduce=reduce, rank=_RANKS[-1], shortlist=length, **_LOOSE)):
            # Half as long again as these samples needed, for the targets that they do not show.
            return [Screening(reduce=reduce, rank=r, shortlist=length * 3 // 2) for r in ranks]
    return []


def choose_screening(
    groups: list[Group],
    level: float,
    samples: Callable[[int], list[Sample]],
    backgrounds: list[Background],
    frame_shape: tuple[int, int],
) -> Screening:
    """Each fold has a group, whose threshold is the logit `level`, and targets new to it."""
    best, least = Screening(), math.inf
    if not (trials := _trials(groups, level, samples)):
        return best
    group, turned = trials[0].group, trials[0].turned
    clear = [backgrounds[i] for i in spread(np.arange(len(backgrounds)), 8)]

    def cost(screening: Screening, backgrounds: list[Background]) -> float:
        return frame_cost_ns(group, turned, screening, backgrounds, frame_shape)

    for reduce in _reductions(group, 0.15):
        before, limit = least, _WORTH_FINER * least
        previous = math.inf
        for option in _options(trials, reduce):
            if cost(option, []) > limit:
                break
            if found := _with_margins(trials, option):
                if (price := cost(found, clear)) > previous:
                    break
                previous = price
                if price < limit:
                    best, least, limit = found, price, price
        if least > 0.9 * before:  # finer screens only cost more from here
            break
    return best


def usual_work(group: Group, backgrounds: list[Background]) -> Search:
    """Lets a frame follow up half as many screen peaks again as the busier backgrounds give."""
    correlation, wanted = GroupSearch(group).correlation, Wanted(group.decision.min_score)

    def peaks(background: Background) -> float:
        pyramid = background.pyramid()
        levels = enumerate(pyramid.planes(group.features, scale) for scale in group.scales)
        surveys = (correlation.screen(level, planes, wanted) for level, planes in levels if planes)
        return max((len(survey.peaks) for survey in surveys if survey), default=0) / background.area

    real = [background for background in backgrounds if background.pieces]
    usual = np.percentile(
        each(peaks, (real[i] for i in spread(np.arange(len(real)), 60))) or [0], 90
    )
    first = np.clip(1.5 * usual * 640 * 512, group.search.first_peaks, group.search.most_peaks)
    return group.search.but(first_peaks=int(first))
