"""What a user may expect of a bank, and what to warn them of. Everything here is plain JSON."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from streamdet.evaluation.matching import Outcome
from streamdet.training.collect import PICTURE_FOLDS
from streamdet.training.progress import Suspect
from streamdet.training.sampling import spread
from streamdet.training.validation import Validation

_WEAK, _USELESS = 0.5, 0.1  # of the lesser of a class's recall and precision
_FEW = 30  # examples of a class
_MOST_FRAMES = 100
_SEEN = 1 - 1 / PICTURE_FOLDS


def from_frames(
    held_out: Validation, fold: int, rate: float | None, frame_area: float
) -> dict[str, Any]:
    """From the pictures of `fold`, each at a threshold that only the other pictures set."""
    own = np.flatnonzero([picture.fold == fold for picture in held_out.pictures])
    counts, alarms, area = [], Counter[str](), 0
    for i in spread(own, _MOST_FRAMES).tolist():
        frame, level = held_out.frames[i], held_out.threshold(rate, frame_area, without=i).level
        passed = [m for m in frame.matches if m.detection.confidence >= expit(level)]
        hits = Counter(m.detection.label for m in passed if m.outcome is Outcome.HIT)
        alarms.update(m.detection.label for m in passed if m.outcome is not Outcome.HIT)
        boxes = Counter(box.label for box in frame.boxes)
        counts.append([(hits[label], boxes[label]) for label in held_out.labels])
        area += math.prod(held_out.pictures[i].shape)
    table, frames = np.array(counts), area / frame_area
    return {
        "from": f"{len(table)} held-out picture{'s' * (len(table) != 1)} that chose no setting",
        "all": figures(table.sum(axis=1), alarms.total(), frames, _SEEN),
        "labels": {
            label: figures(table[:, k], alarms[label], frames, _SEEN)
            for k, label in enumerate(held_out.labels)
        },
    }


def figures(
    counts: np.ndarray, alarms: int | None = None, frames: float = 1, seen: float = 1
) -> dict[str, Any]:
    """`counts` has a row of (found, targets) for each picture.

    The interval is Wilson's, at 95%. Targets in one picture fare alike, so they count for less. The
    tested bank had `seen` of the pictures, so the finished one may miss only that part as many.
    """
    found, targets = counts.sum(axis=0).tolist()
    result: dict[str, Any] = {"targets": targets, "found": found, "interval": None}
    if targets:
        recall, pictures = found / targets, np.count_nonzero(counts[:, 1])
        scatter = (
            np.square(counts[:, 0] - recall * counts[:, 1]).sum() * pictures / max(pictures - 1, 1)
        )
        alike = (
            scatter / (found * (1 - recall))
            if 0 < recall < 1 and pictures > 2
            else math.sqrt(targets / pictures)
        )
        doubt = 1.96**2 * max(alike, 1) / targets
        reach = math.sqrt(doubt * recall * (1 - recall) + doubt**2 / 4)
        low, high = ((recall + doubt / 2 + way * reach) / (1 + doubt) for way in (-1, 1))
        result["interval"] = [low, 1 - (1 - high) * seen]
    if alarms is not None:
        result |= {"false_alarms": alarms, "false_alarms_per_frame": alarms / frames}
    return result


def _quality(result: Mapping[str, Any]) -> float | None:
    """The lesser of recall and precision; None with no target to judge by."""
    reported = result["found"] + result.get("false_alarms", 0)
    return result["found"] / max(result["targets"], reported) if result["targets"] else None


def is_useless(expected: Mapping[str, Any]) -> bool:
    merits = [merit for own in expected["labels"].values() if (merit := _quality(own)) is not None]
    return bool(merits) and max(merits) < _USELESS


def weak_classes(expected: Mapping[str, Any], examples: Mapping[str, int]) -> list[str]:
    """A sentence for each."""
    said = []
    for label, result in expected["labels"].items():
        if (merit := _quality(result)) is None or examples[label] <= PICTURE_FOLDS:
            said.append(f"{label!r} is untested: too few were held out. Label it in more pictures.")
        elif merit < _WEAK:
            seen = f"{result['found']} of {result['targets']} were found"
            if result.get("false_alarms"):
                seen += f", with {result['false_alarms']} false alarms"
            remedy = "Check that every one has a box, and that the boxes lie on them"
            if examples[label] < _FEW:
                remedy = f"It has {examples[label]} examples; label {_FEW} or more"
            elif result.get("false_alarms", 0) * 4 < result["targets"]:
                remedy = "Allow more --false-alarms, or label more of the kinds that are missed"
            said.append(f"{label!r} is weak: {seen}. {remedy}.")
    return said


def suspects(held_out: Validation, level: float) -> list[Suspect]:
    """Detections on no box, in labelled pictures, that reach the logit `level`."""
    least, found = expit(level), []
    for picture, frame in zip(held_out.pictures, held_out.frames, strict=True):
        for m in frame.matches if picture.boxes else ():
            if m.outcome is Outcome.CLUTTER and (d := m.detection).confidence >= least:
                reach = 0.75 * max(d.width, d.height, 8)
                rows, cols = (
                    slice(max(0, int(at - reach)), int(at + reach) + 1) for at in (d.y, d.x)
                )
                found.append(
                    Suspect(picture.name, d.x, d.y, d.confidence, picture.pixels[rows, cols])
                )
    return found
