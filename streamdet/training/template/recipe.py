"""From a few labelled boxes to groups that fit each as a template."""

from typing import Any

import numpy as np

from streamdet.bank import Decision, Group, Partition, Screening, Search
from streamdet.errors import InputError
from streamdet.features.direction import Direction
from streamdet.features.protocol import Features
from streamdet.training.collect import Collection
from streamdet.training.recipe import Options, Range, Tell, Trained
from streamdet.training.template import screen
from streamdet.training.template.patterns import Pattern, cut_patterns, kin, labelled_ranges
from streamdet.training.template.stages import make_stages
from streamdet.training.template.symmetry import unfixed, with_twins
from streamdet.training.template.threshold import OVERLAP, Calibration, calibrate
from streamdet.training.template.trials import make_copies, try_out
from streamdet.verifiers.template import Model, Template

_FALSE_ALARMS = 0.05
_LOGITS = 6.0  # from the threshold to a perfect match, in every group: so their matches compare
_GIVE_UP = 0.38, 0.72, 0.9  # parts of the threshold
_SCREEN_FLOOR = 0.42  # of what a clean copy scores
# Cells across a template. The screen's work grows with their cube if it tries every angle.
_CELLS = (12, 16, 22, 30)
_FIRST_PEAKS = {False: 64, True: 24}  # by whether it does
_RIVAL = 0.9  # of the best filter at a screen peak: another that scores this is fitted too
_PINS = ("features", "cell", "window")


def train_templates(
    collection: Collection, labels: set[str], options: Options, tell: Tell
) -> list[Trained]:
    """A group for each size of template among `labels`. Every other label is a confuser."""
    groups, trained = kin(cut_patterns(collection, labels)), []
    rate = (options.false_alarms or _FALSE_ALARMS) / len(groups)
    for i, examples in enumerate(groups):
        tell("building the templates", i / len(groups))
        rotations, scales = labelled_ranges(collection, {each.box.label for each in examples})
        rotations, scales = options.rotations or rotations, options.scales or scales
        patterns = examples + [each.negative() for each in examples if options.any_polarity]
        group, warnings = _coarsest(patterns, options.pins, rotations, scales)
        tell("setting the threshold", (i + 0.5) / len(groups))
        calibration = calibrate(group, patterns, collection, labels, rate)
        group = _deciding(group, calibration.threshold, calibration.overlap)
        if idle := sorted(set(options.pins) - set(_PINS)):
            warnings.append(f"These pins do not apply to a template: {', '.join(idle)}.")
        names = [each.box.label for each in examples]
        report: dict[str, Any] = {
            "labels": {name: names.count(name) for name in sorted(set(names))},
            "confusers": sum(chip.box.label not in labels for chip in collection.chips),
            "rotations": rotations,
            "scales": scales,
            "held_out": False,
            "threshold": calibration.threshold,
            "warnings": list(dict.fromkeys(warnings + calibration.warnings)),
        }
        report["facts"] = _facts(group, report, options, calibration)
        trained.append(Trained(group, 0.0, report))
    return trained


def _coarsest(
    patterns: list[Pattern], pins: dict[str, Any], rotations: Range | None, scales: Range | None
) -> tuple[Group, list[str]]:
    """The group with the coarsest cells, and so the fastest, that loses no more than any finer."""
    copies, tried = make_copies(patterns, rotations, scales), []
    for features in _features(patterns, pins, _many_angles(rotations)):
        group, warnings = _group(patterns, features, pins, rotations, scales)
        tried.append((outcome := try_out(group, copies), group, warnings))
        if outcome.lost <= _many_angles(rotations):  # at that price, one may be bad luck
            break
    outcome, group, warnings = min(tried, key=lambda each: each[0].lost)
    if outcome.lost > len(copies) / 4:
        warnings.append(f"Of {len(copies)} copies at random poses, {outcome.lost} were misplaced.")
    floor = _SCREEN_FLOOR * outcome.screen_score
    decision = group.decision.but(min_score=floor, score_per_logit=floor / _LOGITS)
    return group.but(decision=decision), warnings


def _group(
    patterns: list[Pattern],
    features: Features,
    pins: dict[str, Any],
    rotations: Range | None,
    scales: Range | None,
) -> tuple[Group, list[str]]:
    """With a low threshold, and a warning for whatever a template cannot fix."""
    mix = patterns[0].mix
    cell, rough = features.cell, isinstance(features, Direction)
    window = screen.window_for(patterns, cell, pins.get("window", 1), "cell" in pins)
    turns, grows = (bool(each and each[0] < each[1]) for each in (rotations, scales))
    partitions, filters, masks, models, warnings = [], [], [], [], []
    for pattern in patterns:
        piece = screen.choose_piece(pattern, pattern.plane(mix), window, cell)
        h, mask = screen.make_filter(pattern, features, piece)
        model, alike = Model(stages=make_stages(pattern, mix, cell, piece)), list[float]()
        if turns:
            model, alike = with_twins(model, pattern, mix)
        warnings += [f"{pattern.box.label!r} {s}." for s in unfixed(model, turns, grows, alike)]
        partition = Partition(
            label=pattern.box.label,
            width=pattern.width,
            height=pattern.height,
            offset_x=pattern.x - piece.left - (piece.width - 1) / 2,
            offset_y=pattern.y - piece.top - (piece.height - 1) / 2,
            aspect=None if pattern.box.aspect is None else pattern.box.aspect % 360,
        )
        partitions.append(partition)
        filters.append(h)
        masks.append(mask)
        models.append(model)
    angles, sizes = screen.poses(np.array(filters), rotations, scales)
    verifier = Template.fit(models).but(
        mix=mix, rotations=rotations or (0, 0), scales=scales or (1, 1)
    )
    group = Group(
        features=features,
        partitions=tuple(partitions),
        filters=np.array(filters),
        masks=np.array(masks),
        angles=angles,
        scales=sizes,
        verifiers=(verifier,),
        correlation="directions" if rough else "normalised",
        screening=Screening(screen_margin=1, shortlist=None if rough else 8),
        search=Search(
            first_peaks=_FIRST_PEAKS[_many_angles(rotations)],
            peaks_per_find=4,
            rivals=min(len(patterns) + 1, 8),
            rival_score=_RIVAL,
        ),
        decision=Decision(weights=(0, 1)),
    )
    if rough:
        group = group.but(screening=group.screening.but(rank=screen.rank_for(group)))
    return _deciding(group, 0.4, OVERLAP), warnings


def _many_angles(rotations: Range | None) -> bool:
    return bool(rotations and rotations[1] - rotations[0] > 90)


def _features(patterns: list[Pattern], pins: dict[str, Any], many_angles: bool) -> list[Features]:
    """Those to try, from coarse to fine."""
    kind = Features.kinds()[pins.get("features", "direction")]
    if "cell" not in pins:
        ladder = _CELLS[:-1] if many_angles else _CELLS[1:]
        across = ladder if kind is Direction else _CELLS[2:]  # the others alias in coarse cells
        cells = sorted({screen.cell_for(patterns, each) for each in across}, reverse=True)
    elif 3 * pins["cell"] <= max(3, min(min(each.known.shape) for each in patterns)):
        cells = [pins["cell"]]
    else:
        raise InputError(f"cell = {pins['cell']} is over a third of the box; choose a smaller one")
    return [
        kind(cell=cell).but(**{"mix": patterns[0].mix} if kind is Direction else {})
        for cell in cells
    ]


def _deciding(group: Group, threshold: float, overlap: float) -> Group:
    """The group whose logit is 0 at a score of `threshold`."""
    weight = _LOGITS / (1 - threshold)
    decision = group.decision.but(weights=(0, weight), bias=-weight * threshold, overlap=overlap)
    verifier = group.verifiers[0].but(give_up=tuple(part * threshold for part in _GIVE_UP))
    return group.but(decision=decision, verifiers=(verifier,))


def _facts(
    group: Group, report: dict[str, Any], options: Options, calibration: Calibration
) -> list[list[str]]:
    labels = ", ".join(
        f"{label if label.isprintable() else ascii(label)} ({count})"
        for label, count in report["labels"].items()
    )
    rows, cols = group.masks.shape[1:]
    rotations, scales, features = report["rotations"], report["scales"], group.features
    clutter = "none. The threshold rests on made-up clutter; give --clutter to measure the rate"
    if calibration.clutter_frames >= 0.05:
        clutter = f"{calibration.clutter_frames:.3g} frames' worth, and made-up clutter"
    return [
        ["Labels", labels + f"; {report['confusers']} confusers" * bool(report["confusers"])],
        ["Features", f"{features.kind}, cell {features.cell} px"],
        ["Window", f"{cols}×{rows} cells; angles {len(group.angles)}, scales {len(group.scales)}"],
        [
            "Verifier",
            f"template fit, in {'colour' if group.verifiers[0].colour else 'grey'}"
            + ", either polarity" * options.any_polarity
            + f"; a match must score {calibration.threshold:.2f}",
        ],
        ["Rotations", "{:g}° to {:g}°".format(*rotations) if rotations else "upright only"],
        ["Scales", "{:.3g} to {:.3g}".format(*scales) if scales else "one size"],
        ["Pinned", ", ".join(name for name in _PINS if name in options.pins) or "nothing"],
        ["Clutter", clutter],
    ]
