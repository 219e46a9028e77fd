"""Runs the real detector on held-out whole frames, and scores it as `evaluate` would."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from streamdet.bank import Bank, Group
from streamdet.detection.detector import Detector
from streamdet.evaluation.coco import average_precisions
from streamdet.evaluation.curves import curve
from streamdet.evaluation.matching import MatchedFrame, Outcome, match
from streamdet.evaluation.run import all_peaks
from streamdet.labels import Box, Example
from streamdet.training.calibration import NOTHING, Alarms, Threshold, choose_threshold
from streamdet.training.collect import Picture
from streamdet.training.parallel import each
from streamdet.training.sampling import spread

MOST_FRAMES, _MOST_PIXELS = 150, 2**26  # of one fold


@dataclass(frozen=True)
class Validation:
    pictures: list[Picture]
    frames: list[MatchedFrame]  # one for each picture
    labels: tuple[str, ...]
    true_odds: bool  # whether the logits were learnt as the odds that an object is there

    def __add__(self, other: "Validation") -> "Validation":
        pictures, frames = self.pictures + other.pictures, self.frames + other.frames
        return replace(self, pictures=pictures, frames=frames)

    @property
    def targets(self) -> int:
        return sum(len(targets) for targets, _ in self._logits)

    @cached_property
    def by_centre(self) -> float:
        """The mean of the classes' average precisions."""
        each_class = (curve(self.frames, [label]).average_precision for label in self.labels)
        return float(np.mean([ap for ap in each_class if ap is not None] or [0]))

    @cached_property
    def by_overlap(self) -> np.ndarray:
        found = average_precisions(self.frames, self.labels)
        return np.zeros(1) if found is None else found

    @property
    def merit(self) -> float:
        """What recipes are ranked by: mostly finding objects, and partly fitting their boxes."""
        return 0.6 * self.by_centre + 0.3 * float(self.by_overlap[0]) + 0.1 * self.by_overlap.mean()

    def threshold(
        self, rate: float | None, frame_area: float, without: int | None = None
    ) -> Threshold:
        """From every frame but `without`."""
        kept = [i for i in range(len(self.frames)) if i != without]
        targets, alarms = (np.concatenate([self._logits[i][k] for i in kept]) for k in range(2))
        frames = sum(math.prod(self.pictures[i].shape) for i in kept) / frame_area
        knows_objects = len({box.label for frame in self.frames for box in frame.boxes}) > 1
        sources = [Alarms(alarms, frames)]
        crowd = len(targets) / frames or 1
        return choose_threshold(targets, sources, rate, crowd, knows_objects, self.true_odds)

    @cached_property
    def _logits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Of each frame's targets, and of its false alarms, duplicates included."""
        found = []
        for frame in self.frames:
            logits = logit([m.detection.confidence for m in frame.matches]).clip(-40, 40)
            hits = np.array([m.outcome is Outcome.HIT for m in frame.matches], np.bool_)
            missed = sum(box.label in self.labels for box in frame.boxes) - hits.sum()
            found.append((np.append(logits[hits], [NOTHING] * missed), logits[~hits]))
        return found


def validate(
    groups: Sequence[Group],
    level: float,
    pictures: list[Picture],
    labels: Sequence[str],
    most: int = MOST_FRAMES,
) -> Validation:
    """`level` is the logit of the threshold so far."""
    detector = Detector(Bank(tuple(groups), threshold := float(expit(level))))
    pixels = sum(math.prod(picture.shape) for picture in pictures)
    most = min(most, math.ceil(len(pictures) * _MOST_PIXELS / max(pixels, 1)))
    pictures = [pictures[i] for i in spread(np.arange(len(pictures)), most)]

    def matched(picture: Picture) -> MatchedFrame:
        peaks = all_peaks(detector, Example(picture.name, picture.pixels, picture.boxes), threshold)
        return match(peaks, list(map(_hittable, picture.boxes)), labels, picture.ignored)

    true_odds = all(any(v.gives_odds for v in group.verifiers) for group in groups)
    return Validation(pictures, each(matched, pictures), tuple(labels), true_odds)


def _hittable(box: Box) -> Box:
    """A point target's label is only good to a pixel, so a detection that near must hit it."""
    width, height = max(box.width, 4), max(box.height, 4)
    left, top = box.x - (width - 1) / 2, box.y - (height - 1) / 2
    return replace(box, left=left, top=top, width=width, height=height)
