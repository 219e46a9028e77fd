"""The score that a template's match must reach, from what else it matches."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.bank import Bank, Group
from streamdet.detection.detector import Detector
from streamdet.detection.search import GroupSearch
from streamdet.features.pyramid import shrink
from streamdet.kernels.boxes import overlap
from streamdet.labels import Box
from streamdet.results import Detection
from streamdet.training.collect import Collection, Picture
from streamdet.training.sampling import spread
from streamdet.training.template.clutter import made_up
from streamdet.training.template.patterns import Pattern
from streamdet.training.template.trials import all_peaks

OVERLAP = 0.6  # parts that lie on one another overlap by less; a part and its own twin, by more
_LEAST_OVERLAP = 0.3
# Without real clutter, the threshold is this part of the way from the made-up to a perfect match.
_CAUTION = 0.3
_OWN_CAUTION = 0.4  # and from its own side lobes, which show only part of a look-alike
_LOWEST, _HIGHEST = 0.55, 0.85  # and within these: above, too many true matches would be lost
_HIGHEST_MEASURED = 0.98
_MADE_UP_FRAMES = 20  # that made-up clutter counts as, being far denser than any real scene
_TAIL = 8  # the best scores of some clutter, to which an exponential is fitted
_MOST_PIXELS = 40 * 640 * 512  # of each kind of real picture


class Calibration(NamedTuple):
    threshold: float
    overlap: float
    clutter_frames: float  # real ones, of the bank's size
    warnings: list[str]


def calibrate(
    group: Group, patterns: list[Pattern], collection: Collection, labels: set[str], rate: float
) -> Calibration:
    """`labels` are the targets', of any group. `rate` is per frame of the collection's shape."""
    detector, area = Detector(Bank((group,), 0.5)), math.prod(collection.frame_shape)
    side = int(np.clip(6 * math.sqrt(patterns[0].known.size), 320, 1200))
    zoom = min(group.scales[0], 2)  # or the smallest scale would be most of the work
    frames = made_up(patterns, side, np.random.default_rng(0))
    frames = [shrink([frame], 1 / zoom) for frame in frames]
    scores = [found.score for frame in frames for found in detector.detect(frame, best=_TAIL)]
    lobes = np.vstack([_side_lobes(group, each) for each in patterns if not each.reversed])
    # A template that nearly matches itself, shifted or turned, will do so on other things too.
    apart = lobes[lobes[:, 1] <= OVERLAP, 0].max(initial=0)
    worst = _exceeded(scores, rate * _MADE_UP_FRAMES)
    least = max(worst + _CAUTION * (1 - worst), apart + _OWN_CAUTION * (1 - apart))
    threshold = float(np.clip(least, _LOWEST, _HIGHEST))

    warnings, scores, pixels = [], [], 0.0
    if max(worst, apart) > _HIGHEST:
        warnings.append("A template is so plain or so regular that other things will match it.")
    for picture in _sample(collection.empty.frames) + _sample(collection.labelled.frames):
        targets = [box for box in picture.boxes if box.label in labels] + list(picture.ignored)
        free = math.prod(picture.pixels.shape[:2]) - sum(b.width * b.height for b in targets)
        if free < patterns[0].known.size / 2:
            continue
        pixels += free
        unlabelled = 0
        for found in detector.detect(picture.pixels, best=4 * _TAIL + 2 * len(targets)):
            ignored = any(_overlap(found, region) > 0 for region in picture.ignored)
            if ignored or any(_overlap(found, box) > _LEAST_OVERLAP for box in targets):
                continue
            if any(_overlap(found, box) > _LEAST_OVERLAP for box in picture.boxes):  # a confuser
                threshold = max(threshold, found.score + _CAUTION * (1 - found.score))
            elif targets and found.score >= threshold:
                unlabelled += 1
            else:
                scores.append(found.score)
        if unlabelled:
            warnings.append(
                f"{picture.name} has matches with no box, which were taken for targets. "
                "If they are not, label one as a confuser."
            )
    threshold = max(threshold, _exceeded(scores, pixels / area * rate))
    if threshold > _HIGHEST:
        warnings.append(
            "The clutter or a confuser is so like the template that only a close match is reported."
        )
    threshold = min(threshold, _HIGHEST_MEASURED)
    passing = lobes[lobes[:, 0] >= threshold - 0.1, 1].min(initial=1)
    most = float(np.clip(passing - 0.1, _LEAST_OVERLAP, OVERLAP))
    return Calibration(threshold, most, pixels / area, warnings)


def _exceeded(scores: list[float], expected: float) -> float:
    """The score that the clutter which gave `scores` would pass an `expected` number of times."""
    if not (tail := sorted(scores, reverse=True)[: max(_TAIL, math.ceil(expected)) + 1]):
        return 0.0
    # A perfect match is a limit, so the tail is fitted to the log of what is missing from one.
    logs = -np.log(1.001 - np.array(tail))
    level = logs[-1] + np.mean(logs - logs[-1]) * max(math.log(len(tail) / expected), 0)
    return 1.001 - math.exp(-level)


def _side_lobes(group: Group, pattern: Pattern) -> np.ndarray:
    """The score and the overlap of each match of a template's on itself, its edges drawn out."""
    margin = max(pattern.known.shape) // 2
    margins = [(margin, margin)] * 2 + [(0, 0)] * (pattern.pixels.ndim - 2)
    frame = np.pad(pattern.pixels, margins, mode="edge")
    peaks = all_peaks(GroupSearch(group), frame, 32)
    own = pattern.x + margin, pattern.y + margin, pattern.width, pattern.height, 0.0
    boxes = peaks[["x", "y", "width", "height", "angle"]].tolist()
    lobes = np.column_stack([peaks["score"], [overlap(own, box) for box in boxes]])
    # Another class of the group is no side lobe: whichever matches better is reported.
    kin = np.array(group.windows.labels)[peaks["partition"]] == pattern.box.label
    return lobes[kin & (lobes[:, 1] > 0)]


def _sample(pictures: list[Picture]) -> list[Picture]:
    pixels = sum(math.prod(picture.pixels.shape[:2]) for picture in pictures)
    count = max(1, len(pictures) * _MOST_PIXELS // max(pixels, 1))
    return [pictures[i] for i in spread(np.arange(len(pictures)), count)]


def _overlap(found: Detection, box: Box) -> float:
    own = found.x, found.y, found.width, found.height, found.angle or 0.0
    return overlap(own, (box.x, box.y, float(box.width), float(box.height), float(box.angle or 0)))
