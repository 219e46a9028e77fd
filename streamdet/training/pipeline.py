"""From labelled pictures to a calibrated bank."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from streamdet.bank import Bank
from streamdet.errors import InputError
from streamdet.labels import Example, read_examples
from streamdet.media import read_frames
from streamdet.training.choices import checked_pins
from streamdet.training.collect import Collection, collect
from streamdet.training.progress import Progress, Suspect
from streamdet.training.recipe import Options, Range, Trained
from streamdet.training.rigid.backgrounds import Background, cut_backgrounds
from streamdet.training.rigid.evidence import Evidence
from streamdet.training.rigid.families import FOLDS, Family, families
from streamdet.training.rigid.fitter import Fitter
from streamdet.training.rigid.fusion import Scored
from streamdet.training.rigid.samples import make_samples
from streamdet.training.rigid.screening import choose_screening
from streamdet.training.rigid.tuning import STEPS, tune
from streamdet.training.template import train_templates

# Background from each source, in boxes: enough to compare settings, and to set a threshold.
_TUNING_AREA, _FINAL_AREA = 600, 3000
_TUNING_CHIPS = 3000


def train(
    labels: str | Path | Iterable[Example],
    *,
    clutter: str | Path | Iterable[np.ndarray] | None = None,
    targets: Iterable[str] | None = None,
    false_alarms: float = 0.05,
    rotations: Range | None = None,
    scales: Range | None = None,
    polarity: str = "same",
    network: bool = True,
    progress: Progress | None = None,
    **pins: Any,
) -> Bank:
    """Build a bank. The same input gives the same bank.

    `labels` is anything that `streamdet train` reads, or the examples themselves. `clutter` is
    target-free frames. With `targets`, every other label is a confuser. `rotations` (degrees) and
    `scales` (of a class's median size) are the ranges to search; by default, those in the labels.
    `pins` fix settings that are otherwise chosen by cross-validation: features, cell, window,
    partitions, filter, gamma, delta, verifier, sigma and loading.
    """
    pins, progress = checked_pins(pins), progress or Progress()
    _check_ranges(false_alarms, rotations, scales)
    if polarity not in ("same", "any"):
        raise InputError(f"polarity = {polarity!r}: choose same or any")
    options = Options(false_alarms, rotations, scales, polarity == "any", network, pins)
    progress.step("reading the pictures", 0)
    examples = read_examples(labels) if isinstance(labels, str | Path) else labels
    collection = collect(chain(examples, _clutter_examples(clutter)))
    known = {chip.box.label for chip in collection.chips}
    wanted = known if targets is None else {targets} if isinstance(targets, str) else set(targets)
    if not wanted or wanted - known:
        raise InputError(
            f"targets {sorted(wanted - known)} are not among the labels: {', '.join(sorted(known))}"
        )

    kin = families(collection.chips, wanted, rotations, scales)
    built = []
    # Its matrices are small, and one thread also makes the sums independent of the core count.
    with threadpool_limits(1):
        for i, family in enumerate(kin):

            def tell(doing: str, done: float, i: int = i) -> None:
                progress.step(doing, (i + done) / len(kin))

            rate = false_alarms / len(kin)
            if family.can_hold_out:
                built.append(_build(collection, family, rate, pins, tell, progress.suspect))
            else:
                share = replace(options, false_alarms=rate)
                built += train_templates(collection, set(family.classes), share, tell)

    # One threshold serves the bank, so each group's logits move to meet it.
    level = float(np.clip(np.mean([each.level for each in built]), -20, 20))
    groups = []
    for each in built:
        group, own = each.group, each.level
        decision = group.decision
        shifted = decision.but(bias=decision.bias + level - own, borderline=level)
        groups.append(group.but(decision=shifted))
    progress.step("done", 1)
    report = {"groups": [each.report for each in built]}
    return Bank(tuple(groups), float(expit(level)), false_alarms, collection.frame_shape, report)


def _check_ranges(false_alarms: float, rotations: Range | None, scales: Range | None) -> None:
    if not 0 < false_alarms < math.inf:
        raise InputError(f"false alarms a frame must be above 0, not {false_alarms}")
    if rotations and not (-360 <= rotations[0] <= rotations[1] <= rotations[0] + 360 <= 720):
        raise InputError(f"rotations {rotations} must rise by 360° at most, as in -15:15 or 0:360")
    if scales and not (1 / 8 <= scales[0] <= scales[1] <= min(32, 64 * scales[0])):
        raise InputError(f"scales {scales} must rise, within 0.125 to 32, as in 0.8:1.25")


def _clutter_examples(clutter: str | Path | Iterable[np.ndarray] | None) -> Iterator[Example]:
    if isinstance(clutter, str | Path):
        yield from (Example(f.name, f.pixels, alpha=f.alpha) for f in read_frames(clutter))
    elif clutter is not None:
        yield from (Example(f"clutter frame {i}", pixels) for i, pixels in enumerate(clutter))


def _build(
    collection: Collection,
    family: Family,
    rate: float,
    pins: dict[str, Any],
    tell: Callable[[str, float], None],
    show: Callable[[Suspect], None],
) -> Trained:
    sample = family.thinned(_TUNING_CHIPS)
    choices, tried = tune(
        Fitter(sample, cut_backgrounds(collection, sample, _TUNING_AREA), turned=False),
        pins,
        lambda step: tell(f"choosing the {step}", 0.05 + 0.6 * STEPS.index(step) / len(STEPS)),
    )

    fitter = Fitter(family, cut_backgrounds(collection, family, _FINAL_AREA), turned=True)
    folds = {}
    for fold in reversed(range(FOLDS)):  # fold 0 comes last: the finished fit reuses it
        tell("testing on held-out examples", 0.8 - 0.15 * (fold + 1) / FOLDS)
        folds[fold] = fitter.examine(choices, fold)
    scored = Scored(Evidence.pooled([evidence for _, evidence in folds.values()]))
    if not len(scored.found):
        raise InputError(
            f"no example of {', '.join(family.classes)} can be found from the others; check that "
            "the boxes lie on the objects"
        )
    frame_shape = collection.frame_shape
    calibration = scored.calibrate(rate, math.prod(frame_shape))
    tell("building the filters", 0.8)
    finished = fitter.fit(choices, None)
    if choices.verifier:
        tell("setting the threshold", 0.85)
        surveys = []
        for fold, (group, before) in folds.items():
            held_out, own = (
                fitter.survey(each.but(decision=calibration.decision), fold, before)
                for each in (group, finished)
            )
            # One scene's few false alarms differ from one fit to the next, so the finished
            # group's own must count too, though it has met this background.
            surveys += [held_out, own.clutter_alone("finished")]
        scored = Scored(Evidence.pooled(surveys))
        calibration = scored.calibrate(rate, math.prod(frame_shape), calibration.decision.min_score)

    if calibration.recall < 0.02:
        raise InputError(
            f"at that false-alarm rate, next to none of {', '.join(family.classes)} would be "
            "found: the clutter scores as high. Label every target, or allow more false alarms"
        )

    tell("choosing the screen", 0.9)
    distinct = range(FOLDS if family.can_hold_out else 1)
    screening = choose_screening(
        [folds[fold][0].but(decision=calibration.decision) for fold in distinct],
        calibration.level,
        lambda fold: make_samples(family, fitter.backgrounds, fold, turned=True, plenty=True),
        [background for background in fitter.backgrounds if background.free_area],
        frame_shape,
    )
    group = finished.but(decision=calibration.decision, screening=screening)

    suspects = [_suspect(background, peak) for background, peak in scored.evidence.suspects]
    for suspect in sorted(filter(None, suspects), key=lambda suspect: -suspect.score):
        show(suspect)
    report = {
        "labels": {label: len(members) for label, members in family.classes.items()},
        "confusers": len(family.chips) - family.targets,
        "choices": choices.model_dump(),
        "pinned": sorted(pins),
        "rotations": family.rotations,
        "scales": family.scales,
        "held_out": family.can_hold_out,
        "recall": calibration.recall,
        "right_label": calibration.right_label,
        "aspect_error": scored.aspect_error,
        "clutter_frames": calibration.clutter_frames,
        "suspects": len(suspects),
        "tried": tried,
    }
    return Trained(group, calibration.level, report)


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
