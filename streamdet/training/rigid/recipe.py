"""Builds a group for each family: tunes it, tests it on held-out chips, and chooses its screen."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamdet.bank import Decision
from streamdet.training.calibration import DEFAULT_RATE
from streamdet.training.collect import Collection
from streamdet.training.expectation import figures
from streamdet.training.progress import Suspect
from streamdet.training.recipe import Options, Tell, Trained, part_of
from streamdet.training.rigid.backgrounds import Background, cut_backgrounds
from streamdet.training.rigid.evidence import Evidence
from streamdet.training.rigid.families import Family, families
from streamdet.training.rigid.fitter import Fitter
from streamdet.training.rigid.samples import make_samples
from streamdet.training.rigid.scoring import Scored
from streamdet.training.rigid.screening import choose_screening, generous_screening, usual_work
from streamdet.training.rigid.tuning import STEPS, first_guess, tune
from streamdet.training.template import train_templates

# Background from each source, in boxes: enough to compare settings, and to set a threshold.
_TUNING_AREA, _FINAL_AREA = 600, 3000
_TUNING_CHIPS = 3000
_FRAME_TRIALS = 50  # of a screen, in each fold; whole frames will show what it loses
_SKETCHES: tuple[dict[str, Any], ...] = (
    {"features": "intensity"},
    {"features": "intensity", "delta": 1.0},
    {"features": "gradient", "delta": 1.0},
    {"features": "colour"},
)


class RigidRecipe:
    """A family with too few examples to hold out gets templates instead."""

    def __init__(self, collection: Collection, labels: list[str], options: Options) -> None:
        self._collection, self._options = collection, options
        self._families = families(collection.chips, set(labels), options.rotations, options.scales)
        self.suspects: list[Suspect] = []

    def sketches(self, fold: int) -> Iterator[tuple[dict[str, Any], list[Trained]]]:
        """Filters alone, fitted without `fold`, with each of a few settings that may suit."""
        fitters = [
            Fitter(sample, cut_backgrounds(self._collection, sample, _TUNING_AREA), turned=True)
            for family in self._families
            if (sample := family.thinned(_TUNING_CHIPS)).can_hold_out
        ]
        colour = all(fitter.family.is_colour for fitter in fitters)
        for settings in _SKETCHES[: len(_SKETCHES) - (not colour)] if fitters else ():
            pins = self._options.pins | settings
            groups = [fitter.filters(first_guess(fitter.family, pins), fold) for fitter in fitters]
            decision = Decision(weights=(10,), bias=-5, min_score=0.99, score_per_logit=0.1)
            groups = [g.but(screening=generous_screening(g), decision=decision) for g in groups]
            yield settings, [Trained(group, 4.9, {}) for group in groups]

    def train(self, tell: Tell, settings: dict[str, Any] | None = None) -> list[Trained]:
        """With the `settings` of a sketch, or else with those that tuning on chips finds."""
        kin, asked = self._families, self._options.false_alarms
        trained, scarce = [], {name for f in kin if not f.can_hold_out for name in f.classes}
        count = sum(family.can_hold_out for family in kin) + bool(scarce)
        for i, family in enumerate(family for family in kin if family.can_hold_out):
            trained.append(
                self._build(family, count, settings, part_of(tell, i / count, (i + 1) / count))
            )
        if scarce:
            options = replace(self._options, false_alarms=(asked or DEFAULT_RATE) / count)
            trained += train_templates(
                self._collection, scarce, options, part_of(tell, 1 - 1 / count, 1)
            )
        return trained

    def _build(
        self, family: Family, shares: int, settings: dict[str, Any] | None, tell: Tell
    ) -> Trained:
        """It may have one of that many `shares` of the false alarms."""
        collection, pins, sample = (
            self._collection,
            self._options.pins,
            family.thinned(_TUNING_CHIPS),
        )
        choices, tried = first_guess(sample, pins | (settings or {})), list[dict[str, Any]]()
        if settings is None:
            choices, tried = tune(
                Fitter(sample, cut_backgrounds(collection, sample, _TUNING_AREA), turned=False),
                pins,
                lambda step: tell(
                    f"choosing the {step}", 0.05 + 0.6 * STEPS.index(step) / len(STEPS)
                ),
            )

        fitter = Fitter(family, cut_backgrounds(collection, family, _FINAL_AREA), turned=True)
        folds = {}
        for fold in reversed(range(family.fold_count)):  # fold 0 last: the finished fit reuses it
            tell("testing on held-out examples", 0.8 - 0.15 * (fold + 1) / family.fold_count)
            folds[fold] = fitter.examine(choices, fold)
        scored = Scored(
            Evidence.pooled([evidence for _, evidence in folds.values()]), choices.verifier
        )
        # With a share of the rate comes a frame that is larger by as much.
        rate, area = self._options.false_alarms, math.prod(collection.frame_shape) * shares
        calibration = scored.calibrate(rate, area)
        tell("building the filters", 0.8)
        finished = fitter.fit(choices, None)
        if choices.verifier and not family.by_picture:  # whole frames will set the threshold
            tell("testing on clutter", 0.85)
            surveys = []
            for fold, (group, before) in folds.items():
                held_out, own = (
                    fitter.survey(each.but(decision=calibration.decision), fold, before)
                    for each in (group, finished)
                )
                # One scene's few false alarms differ from one fit to the next, so the finished
                # group's own must count too, though it has met this clutter.
                surveys += [held_out, own.clutter_alone("finished")]
            scored = Scored(Evidence.pooled(surveys))
            calibration = scored.calibrate(rate, area, calibration.decision.min_score)

        tell("choosing the screen", 0.9)
        decision, threshold = calibration.decision, calibration.threshold
        groups = {fold: folds[fold][0].but(decision=decision) for fold in sorted(folds)}
        most = _FRAME_TRIALS if family.by_picture else None
        screening = choose_screening(
            list(groups.values()),
            threshold.level,
            lambda fold: make_samples(family, fitter.backgrounds, fold, True, plenty=True)[:most],
            [background for background in fitter.backgrounds if background.free_area],
            collection.frame_shape,
        )
        finished = finished.but(decision=decision, screening=screening)
        search = usual_work(finished, fitter.backgrounds)
        self.suspects += filter(None, (_suspect(*each) for each in scored.evidence.suspects))
        labels = np.array([target.label for target in scored.evidence.targets], object)
        report = {
            "labels": {label: len(members) for label, members in family.classes.items()},
            "confusers": len(family.chips) - family.targets,
            "choices": choices.model_dump(),
            "pinned": sorted(pins),
            "rotations": family.rotations,
            "scales": family.scales,
            "aspect_error": scored.aspect_error,
            "clutter_frames": calibration.clutter_frames * shares,
            "tried": tried,
            "chips": {
                label: _of_examples(calibration.found[labels == label], len(members))
                for label, members in family.classes.items()
            },
        }
        return Trained(
            finished.but(search=search),
            threshold.level,
            report,
            {fold: group.but(screening=screening, search=search) for fold, group in groups.items()},
            threshold.rate / shares if threshold.balanced else None,
        )


def _of_examples(found: np.ndarray, examples: int) -> dict[str, object]:
    """An example may be tested in several poses, but counts once."""
    count = min(len(found), examples)
    hits = np.arange(count) < round(found.mean() * count) if count else np.zeros(0)
    return figures(np.column_stack([hits, np.ones(count)]).astype(int))


def _suspect(background: Background, peak: np.void) -> Suspect | None:
    col, row = ((peak[axis] + 0.5) / background.unit for axis in "xy")
    reach = 0.75 * max(peak["width"], peak["height"]) / background.unit
    pixels = background.image[
        max(0, int(row - reach)) : int(row + reach), max(0, int(col - reach)) : int(col + reach)
    ]
    for piece in background.pieces:
        if 0 <= col - piece.left < piece.width and 0 <= row - piece.top < piece.height:
            x = peak["x"] - piece.left * background.unit + piece.origin[0]
            y = peak["y"] - piece.top * background.unit + piece.origin[1]
            return Suspect(piece.name, float(x), float(y), float(peak["score"]), pixels)
    return None
