"""From labelled pictures to a calibrated bank: data, fit, validate, calibrate."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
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
from streamdet.training import expectation
from streamdet.training.calibration import DEFAULT_RATE, Threshold
from streamdet.training.choices import checked_pins
from streamdet.training.collect import Collection, collect
from streamdet.training.progress import Progress
from streamdet.training.recipe import Options, Range, Tell, at_one_level
from streamdet.training.rigid.families import FOLDS
from streamdet.training.rigid.recipe import RigidRecipe
from streamdet.training.selection import Selection, select

_MOST_FINGERPRINTS = 200_000


def train(
    labels: str | Path | Iterable[Example],
    *,
    images: str | Path | None = None,
    clutter: str | Path | Iterable[np.ndarray] | None = None,
    targets: Iterable[str] | None = None,
    false_alarms: float | None = None,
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
    examples = read_examples(labels, images=images) if isinstance(labels, str | Path) else labels
    collection = collect(chain(examples, _clutter_examples(clutter)))
    counts = Counter(chip.box.label for chip in collection.chips)
    wanted = set(counts if targets is None else [targets] if isinstance(targets, str) else targets)
    if (unknown := sorted(wanted - set(counts))) or not wanted:
        raise InputError(f"targets {unknown} are not among the labels: {', '.join(sorted(counts))}")

    enough = max(counts[label] for label in wanted) >= FOLDS
    choose = select if enough and collection.deal(wanted) else _from_chips
    # Its matrices are small, and one thread also makes the sums independent of the core count.
    with threadpool_limits(1):
        chosen = choose(collection, sorted(wanted), options, progress.step)
    for suspect in sorted(chosen.suspects, key=lambda suspect: -suspect.score):
        progress.suspect(suspect)

    level, rate, balanced = chosen.threshold
    report: dict[str, Any] = chosen.report | {"balanced": balanced}
    if "expected" in report:
        report["warnings"] = expectation.weak_classes(report["expected"], counts)
        report["useless"] = expectation.is_useless(report["expected"])
    report["pictures"] = sorted(set(collection.fingerprints[:_MOST_FINGERPRINTS]))
    progress.step("done", 1)
    return Bank(tuple(chosen.groups), float(expit(level)), rate, collection.frame_shape, report)


def _from_chips(
    collection: Collection, labels: list[str], options: Options, tell: Tell
) -> Selection:
    """With no whole frames to hold out, chips pasted on clutter stand in for them."""
    if options.pins.get("features") == "channels":
        raise InputError("features = 'channels' needs objects in at least 3 whole frames")
    recipe = RigidRecipe(collection, labels, options)
    trained = recipe.train(tell)
    groups, level = at_one_level(trained)
    share = (options.false_alarms or DEFAULT_RATE) / len(trained)
    balanced = any(each.rate for each in trained)
    rate = (
        sum(each.rate or share for each in trained)
        if balanced
        else options.false_alarms or DEFAULT_RATE
    )
    report: dict[str, Any] = {"groups": [each.report for each in trained]}
    if tested := [each.report for each in trained if "chips" in each.report]:
        report["clutter_frames"] = min(own["clutter_frames"] for own in tested)
        report["expected"] = {
            "from": "held-out chips, which also chose the settings",
            "labels": {label: each for own in tested for label, each in own["chips"].items()},
        }
    return Selection(groups, Threshold(level, rate, balanced), report, recipe.suspects)


def _check_ranges(
    false_alarms: float | None, rotations: Range | None, scales: Range | None
) -> None:
    if false_alarms is not None and not 0 < false_alarms < math.inf:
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
