"""Chooses a family's settings: one at a time, racing the options over the folds."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamdet.bank import MAX_WINDOW
from streamdet.features.protocol import Features
from streamdet.training.choices import MATCHED, Choices
from streamdet.training.rigid.evidence import Evidence
from streamdet.training.rigid.families import Family
from streamdet.training.rigid.fitter import Fitter
from streamdet.training.rigid.samples import object_extent
from streamdet.training.rigid.scoring import Scored

_PARTITION_COUNTS = (1, 2, 4, 9, 18, 36, 72)
_WINDOWS = (0.6, 0.75, 1.0, 1.25)
_DELTAS = (0.2, 1.0, 8.0, MATCHED)
_MOST_TURNING_CELLS = 110
_MOST_FILTERS = 3000  # over all classes and angles
_ENOUGH_SAMPLES = 1000  # held-out targets, after which another fold changes little
# Settings are ranked by (loss + floor) · run time ^ power. So equal losses go to the cheaper, and
# twice the run time must buy an eighth off the loss, unless the loss is next to nothing already.
_LOSS_FLOOR, _COST_POWER = 0.015, 0.2
_CHANCE_ERRORS = 4  # with few examples the floor is this many of them, since a loss is that unsure
STEPS = ("features", "cell", "window", "partitions", "delta", "gamma", "sigma", "loading")
_LADDERS = ("window", "partitions", "delta")


def first_guess(family: Family, pins: dict[str, Any]) -> Choices:
    """The settings to start from."""
    typical = float(np.median([len(members) for members in family.classes.values()]))
    if all(map(family.has_aspects, family.classes.values())):
        wanted = min(36, typical)
    else:
        wanted = min(9, math.sqrt(typical))
    counts = _partition_counts(family)
    guess = Choices(
        partitions=min(counts, key=lambda count: abs(math.log(count / wanted))),
        window=0.75 if object_extent(family) < 0.7 else 1.0,
        delta=1.0 if "filter" in pins else MATCHED,
    )
    return _with_features(family, guess, pins.get("features", "intensity")).but(**pins)


def _partition_counts(family: Family) -> list[int]:
    turns = 1 + (family.rotations[1] - family.rotations[0]) / 5 if family.rotations else 1
    most = _MOST_FILTERS / turns / len(family.classes)
    largest = max(len(members) for members in family.classes.values())
    return sorted({min(n, largest) for n in _PARTITION_COUNTS if n == 1 or n <= most})


def _finest_cell(family: Family) -> int:
    """Keeps a long object's window in bounds; a turning one's is square, so more tightly."""
    longest = max(family.width, family.height)
    most = _MOST_TURNING_CELLS if family.rotations else MAX_WINDOW / max(_WINDOWS) - 1
    return 2 ** max(0, math.ceil(math.log2(longest / most)))


def _with_features(family: Family, choices: Choices, kind: str) -> Choices:
    cells = Features.kinds()[kind].cells_across
    cell = 2 ** max(0, round(math.log2(family.size / cells)))
    while cell > 1 and min(family.width, family.height) < 6 * cell:
        cell //= 2
    return choices.but(features=kind, cell=max(cell, _finest_cell(family)))


def _beside(value: float, ladder: Sequence[float]) -> Sequence[float]:
    at = int(np.searchsorted(ladder, value))
    return ladder[max(at - 1, 0) : at + 2]


def _options(family: Family, step: str, best: Choices) -> Iterator[Choices]:
    if step == "features":
        kinds = ["intensity", "root", "log", "contrast", "gradient"] + ["colour"] * family.is_colour
        for kind in kinds:
            yield _with_features(family, best, kind).but(
                delta=1.0 if kind == "gradient" else best.delta
            )
        yield best.but(delta=1.0)
    elif step == "partitions":
        counts = _beside(best.partitions, _partition_counts(family))
        yield from (best.but(partitions=count) for count in counts)
    elif step == "window":
        windows = [window for window in _WINDOWS if window <= 1 or family.has_surroundings]
        yield from (best.but(window=window) for window in _beside(best.window, windows))
    elif step == "cell":
        least, most = (5, 36) if best.features == "gradient" else (12, 100)
        for cell in (best.cell // 2, best.cell * 2):
            if cell >= _finest_cell(family) and least <= family.size * best.window / cell <= most:
                yield best.but(cell=cell)
    elif step == "delta":
        yield from (best.but(delta=delta) for delta in _beside(best.delta, _DELTAS))
    elif step == "gamma" and best.delta < MATCHED and best.filter == "mach-tradeoff":
        yield from (best.but(gamma=gamma) for gamma in (0.2, 5.0))
    elif step == "sigma" and best.verifier:
        yield from (best.but(sigma=sigma) for sigma in (0.9, 2.4))
    elif step == "loading" and best.verifier:
        yield from (best.but(loading=loading) for loading in (0.7, 12.0))


def tune(
    fitter: Fitter, pins: dict[str, Any], tell: Callable[[str], None]
) -> tuple[Choices, list[dict[str, Any]]]:
    """Return the best settings, and a record of all that were tried."""
    family = fitter.family
    best = first_guess(family, pins)
    # The last fold of whole frames chooses nothing, so that it can say what to expect.
    folds = family.fold_count - family.by_picture
    folds = min(folds, math.ceil(_ENOUGH_SAMPLES * family.fold_count / family.targets))
    floor = max(_LOSS_FLOOR, _CHANCE_ERRORS / family.targets)
    evidence: dict[Choices, list[Evidence]] = {}
    losses: dict[Choices, list[float]] = {}
    costs: dict[Choices, float] = {}

    def loss(choices: Choices, count: int) -> float:
        """Over the first `count` folds."""
        if len(losses.setdefault(choices, [])) < count:
            group, found = fitter.examine(choices, count - 1)
            evidence.setdefault(choices, []).append(found)
            scored = Scored(Evidence.pooled(evidence[choices]), choices.verifier)
            losses[choices].append(scored.loss)
            if count in (1, folds):
                costs[choices] = fitter.run_cost(group, scored)
        return losses[choices][count - 1]

    def rank(choices: Choices, count: int, luck: float = 0.0) -> float:
        return (max(loss(choices, count) - luck, 0) + floor) * costs[choices] ** _COST_POWER

    def race(runners: list[Choices]) -> list[Choices]:
        """Those that last through all the folds, best first."""
        for count in range(1, folds + 1):
            # A runner drops out only if it would trail even with a couple of errors fewer.
            luck = 3 * family.fold_count / (count * family.targets)
            lead = min(rank(choices, count) for choices in runners)
            runners = [c for c in runners if c == best or rank(c, count, luck) <= 1.25 * lead]
        # The settings in hand stay, unless the difference is more than chance.
        return sorted(runners, key=lambda c: rank(c, folds) * (0.95 if c == best else 1))

    leaders = [best]
    for step in STEPS:
        tell(step)
        for _ in range(3 if step in _LADDERS else 1):  # walk on while the best keeps moving
            # The cell can change which features do best, so the runner-up gets its turn at it too.
            starts = leaders[: 2 if step == "cell" else 1]
            moves = (c.but(**pins) for start in starts for c in _options(family, step, start))
            options = dict.fromkeys([best, *moves])
            if step not in pins and len(options) > 1:
                leaders = race(list(options))
                best = leaders[0]
    tried = [
        {
            **choices.model_dump(),
            "folds": len(seen),
            "loss": round(seen[-1], 4),
            "cost": round(costs[choices] / costs[best], 2),
        }
        for choices, seen in losses.items()
    ]
    return best, tried
