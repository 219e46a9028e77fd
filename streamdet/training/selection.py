"""For whole frames: fits a few recipes, lets held-out frames choose, and sets the threshold.

The first folds choose. The last one is scored only by the winner, and says what to expect.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

from streamdet.bank import Group
from streamdet.training import expectation
from streamdet.training.calibration import Threshold
from streamdet.training.collect import PICTURE_FOLDS, Collection
from streamdet.training.progress import Suspect
from streamdet.training.recipe import Options, Tell, Trained, at_one_level, part_of
from streamdet.training.rigid.recipe import RigidRecipe
from streamdet.training.shapes import most_overlap
from streamdet.training.validation import MOST_FRAMES, Validation, validate
from streamdet.training.varied.recipe import VariedRecipe, suits

CHOOSING, REPORTING = 0, PICTURE_FOLDS - 1
_SKETCH_FRAMES = 10
# A sketch of the rigid recipe is built in full if it is this good, or this near the best so far.
_PROMISING, _WITHIN_REACH = 0.95, 0.05
_FLAWLESS = 0.99  # no other recipe could help
_OVERLAPS = (0.5, 0.4, 0.3, 0.2, 0.1)
_LEAST_OVERLAP = 0.35  # that detections may have at first, beyond what labelled neighbours have
_CHANCE = 0.002  # of merit


@dataclass(frozen=True)
class _Entry:
    name: str
    trained: list[Trained]
    overlap: float  # the most that it should allow
    validation: Validation  # on the fold that chooses
    # Where the last fit is costly, it waits until the recipe has won.
    finish: Callable[[Tell], list[Trained]] | None = None

    @property
    def standing(self) -> float:
        """Its merit. One that has yet to finish learning gets the benefit of the doubt."""
        own = self.validation
        doubt = (1 - own.by_centre) / math.sqrt(own.targets or 1) if self.finish else 0
        return own.merit + doubt


@dataclass(frozen=True)
class Selection:
    groups: list[Group]
    threshold: Threshold
    report: dict[str, Any]
    suspects: list[Suspect]


class _Contest:
    def __init__(self, collection: Collection, labels: list[str]) -> None:
        self._pictures, self._labels = collection.pictures, labels
        self._overlap = min(
            most_overlap(p.boxes for p in self._pictures) + _LEAST_OVERLAP, _OVERLAPS[0]
        )
        self.entries: list[_Entry] = []
        self.tried: list[dict[str, Any]] = []

    def validate(self, trained: list[Trained], fold: int, most: int = MOST_FRAMES) -> Validation:
        pictures = [picture for picture in self._pictures if picture.fold == fold]
        return validate(*at_one_level(trained, fold), pictures, self._labels, most)

    def note(self, name: str, validation: Validation) -> None:
        figures = {
            "AP": validation.by_centre,
            "AP50": validation.by_overlap[0],
            "merit": validation.merit,
        }
        self.tried.append({"recipe": name} | {k: round(float(v), 3) for k, v in figures.items()})

    def enter(
        self,
        name: str,
        trained: list[Trained],
        finish: Callable[[Tell], list[Trained]] | None = None,
    ) -> _Entry:
        # Suppress more, for as long as that removes duplicates and no neighbours.
        overlap, best = self._overlap, self.validate(_within(trained, self._overlap), CHOOSING)
        for tighter in (o for o in _OVERLAPS if o < self._overlap and best.merit < _FLAWLESS):
            validation = self.validate(_within(trained, tighter), CHOOSING)
            if validation.merit < best.merit - _CHANCE:
                break
            if validation.merit > best.merit + _CHANCE:
                overlap, best = tighter, validation
        self.entries.append(entry := _Entry(name, _within(trained, overlap), overlap, best, finish))
        self.note(name, best)
        return entry

    @property
    def leader(self) -> _Entry:
        """Of equals, the first: they come in order of cost."""
        return max(self.entries, key=lambda entry: round(entry.standing, 3))


def select(collection: Collection, labels: list[str], options: Options, tell: Tell) -> Selection:
    contest = _Contest(collection, labels)
    _hold(contest, collection, labels, options, part_of(tell, 0, 0.75))
    winner = contest.leader
    trained = winner.finish(part_of(tell, 0.75, 0.97)) if winner.finish else winner.trained

    tell("setting the threshold", 0.97)
    trained = _within(trained, winner.overlap)
    folds = sorted({CHOOSING, REPORTING, *trained[0].held_out})
    held_out = reduce(add, (contest.validate(trained, fold) for fold in folds))
    area = math.prod(collection.frame_shape)
    threshold = held_out.threshold(options.false_alarms, area)
    groups, level = at_one_level(trained)
    report = {
        "groups": [each.report for each in trained],
        "recipe": winner.name,
        "recipes": contest.tried,
        "expected": expectation.from_frames(held_out, REPORTING, options.false_alarms, area),
        "clutter_frames": sum(math.prod(p.shape) for p in held_out.pictures) / area,
    }
    groups = [_moved(group, level, threshold.level) for group in groups]
    return Selection(groups, threshold, report, expectation.suspects(held_out, threshold.level))


def _hold(
    contest: _Contest, collection: Collection, labels: list[str], options: Options, tell: Tell
) -> None:
    """Enter every recipe that the options allow and that could win."""
    rigid = RigidRecipe(collection, labels, options)
    if not suits(collection, options):
        contest.enter("rigid", rigid.train(tell))
        return
    promise, settings = -1.0, None
    if options.pins.get("features") != "channels":
        tell("trying normalised filters", 0)
        for tried, sketch in rigid.sketches(CHOOSING):
            validation = contest.validate(sketch, CHOOSING, most=_SKETCH_FRAMES)
            contest.note(
                "rigid sketch: " + ", ".join(f"{k} {v}" for k, v in tried.items()), validation
            )
            if validation.by_centre > promise:
                promise, settings = validation.by_centre, tried
    start = 0.05
    if promise >= _PROMISING:
        entry = contest.enter("rigid", rigid.train(part_of(tell, start, start := 0.3), settings))
        both = entry.validation + contest.validate(entry.trained, CHOOSING + 1)
        if min(both.by_centre, both.by_overlap[0]) >= _FLAWLESS:
            return

    tell("fitting filters on coarse channels", start)
    varied = VariedRecipe(collection, labels, options)
    contest.enter("varied", [varied.filters])
    if options.network and options.pins.get("verifier") is not False:
        trained, finish = varied.with_network(
            (CHOOSING, REPORTING), part_of(tell, start + 0.05, 0.95)
        )
        contest.enter("varied, with a network", [trained], lambda tell: [finish(tell)])
    if contest.leader.validation.by_centre - _WITHIN_REACH <= promise < _PROMISING:
        contest.enter("rigid", rigid.train(part_of(tell, 0.95, 0.97), settings))
    if contest.leader.name == "rigid" and contest.leader.validation.by_centre < _FLAWLESS:
        contest.enter("rigid, tuned on chips", rigid.train(part_of(tell, 0.97, 1)))


def _within(trained: list[Trained], overlap: float) -> list[Trained]:
    def limited(group: Group) -> Group:
        return group.but(decision=group.decision.but(overlap=min(overlap, group.decision.overlap)))

    return [
        replace(t, group=limited(t.group), held_out={k: limited(g) for k, g in t.held_out.items()})
        for t in trained
    ]


def _moved(group: Group, old: float, new: float) -> Group:
    """For a threshold at the logit `new` in place of `old`."""
    decision = group.decision
    min_score = max(decision.min_score + decision.score_per_logit * min(new - old, 0), 0)
    borderline = None if decision.borderline is None else new
    return group.but(decision=decision.but(min_score=min_score, borderline=borderline))
