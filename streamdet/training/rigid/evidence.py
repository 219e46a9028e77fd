"""What a group finds in pictures that it was not trained on."""

import math
from dataclasses import dataclass, field

import numpy as np

from streamdet.detection.search import GroupSearch
from streamdet.detection.suppress import suppress
from streamdet.kernels.boxes import overlap
from streamdet.peaks import Wanted, join
from streamdet.training.rigid.backgrounds import Background
from streamdet.training.rigid.samples import Sample

_PEAKS_PER_BOX = 0.4  # candidates kept for each box's worth of background
USUAL_DEPTH = 4
_UNMISTAKABLE = 0.8  # a normalised score that clutter does not reach wholesale

Source = tuple[str, str]  # where backgrounds came from, and how they were looked at
AS_SEEN = "held out"


@dataclass(frozen=True, slots=True)
class TargetPeaks:
    """The peaks in one target's sample."""

    own: np.ndarray  # at the target, with its label
    mistaken: np.ndarray  # at the target, with another label; the best ones even if none came close
    ghosts: np.ndarray  # partly on the target
    ghost_overlaps: np.ndarray
    aspect: float
    label: str = ""


@dataclass
class Evidence:
    targets: list[TargetPeaks] = field(default_factory=list)
    confusers: list[np.ndarray] = field(default_factory=list)  # the peaks in each one's sample
    clutter: dict[Source, list[np.ndarray]] = field(
        default_factory=dict
    )  # by source, then by background
    areas: dict[Source, float] = field(default_factory=dict)  # frame pixels searched, by source
    suspects: list[tuple[Background, np.void]] = field(default_factory=list)
    suspect_score: float = math.inf

    def clutter_alone(self, view: str) -> "Evidence":
        """As further sources of false alarms, each to be judged apart."""
        return Evidence(
            clutter={
                (name, f"{how}, {view}"): peaks for (name, how), peaks in self.clutter.items()
            },
            areas={(name, f"{how}, {view}"): area for (name, how), area in self.areas.items()},
        )

    @staticmethod
    def pooled(folds: list["Evidence"]) -> "Evidence":
        total = Evidence()
        for fold in folds:
            total.targets += fold.targets
            total.confusers += fold.confusers
            total.suspects += fold.suspects
            for source, peaks in fold.clutter.items():
                total.clutter.setdefault(source, []).extend(peaks)
                total.areas[source] = total.areas.get(source, 0) + fold.areas[source]
        return total


def boxes_of(peaks: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(peaks[["x", "y", "width", "height", "angle"]].tolist())


def overlaps(peaks: np.ndarray, boxes: tuple[tuple[float, ...], ...]) -> np.ndarray:
    """Each peak's greatest intersection over union with any of `boxes`."""
    found = np.zeros(len(peaks))
    if boxes and len(peaks):
        table = np.array(boxes)
        apart = np.hypot(peaks["x"][:, None] - table[:, 0], peaks["y"][:, None] - table[:, 1])
        reach = np.hypot(peaks["width"], peaks["height"])[:, None] + np.hypot(*table[:, 2:4].T)
        own = boxes_of(peaks)
        for i, j in np.argwhere(apart < reach / 2).tolist():
            found[i] = max(found[i], overlap(own[i], tuple(table[j].tolist())))
    return found


def at_target(peaks: np.ndarray, sample: Sample) -> np.ndarray:
    x, y, width, height, _ = sample.box
    return np.hypot(peaks["x"] - x, peaks["y"] - y) <= max(math.sqrt(width * height) / 4, 1)


def target_peaks(search: GroupSearch, sample: Sample, rivals: bool = True) -> TargetPeaks:
    pyramid, partitions = sample.pyramid(), search.group.partitions
    floor = 0.75 * search.group.decision.min_score
    peaks = search.find(pyramid, Wanted(floor, round(sample.area_in_boxes * 1.2) if rivals else 2))
    peaks = peaks[peaks["score"] >= floor]
    near = at_target(peaks, sample)
    named = np.array([partitions[p].label == sample.label for p in peaks["partition"]], bool)
    mistaken = peaks[near & ~named]
    if rivals and partitions[0].label != partitions[-1].label:
        # The other classes' view of this object is the best guide to what an unknown one scores.
        others = search.find(
            pyramid, Wanted(keep=round(sample.area_in_boxes * 0.45), without=sample.label)
        )
        mistaken = join([mistaken, others[at_target(others, sample)]])
    ghosts = peaks[~near]
    return TargetPeaks(
        peaks[near & named],
        mistaken,
        ghosts,
        overlaps(ghosts, (sample.box,)),
        sample.aspect,
        sample.label,
    )


def confuser_peaks(search: GroupSearch, sample: Sample) -> np.ndarray:
    """Only those on the confuser: a real target may lie beside it."""
    peaks = search.find(sample.pyramid(), Wanted(keep=round(sample.area_in_boxes * 0.6) + 1))
    return peaks[at_target(peaks, sample)]


def scan(
    search: GroupSearch, background: Background, most_overlap: float, depth: float = USUAL_DEPTH
) -> np.ndarray:
    """The separate peaks in `background` that overlap no target by more than `most_overlap`.

    They are the best few, and all others that the group would verify, up to `depth` times as many.
    """
    settings, pyramid = search.group, background.pyramid()
    boxes = background.area / (settings.partitions[0].width * settings.partitions[0].height)
    keep = math.ceil(_PEAKS_PER_BOX * boxes / math.sqrt(len(settings.scales))) + 2 * len(
        background.boxes
    )
    peaks, min_score = search.find(pyramid, Wanted(keep=keep)), settings.decision.min_score
    if not len(peaks):
        return peaks
    if np.percentile(peaks["score"], 60) > 0.85 * min_score:
        peaks = join([peaks, search.find(pyramid, Wanted(min_score, round(keep * depth)))])
    peaks = suppress(peaks, pyramid.shape)
    return peaks[overlaps(peaks, background.boxes) <= most_overlap]


def suspect_score(targets: np.ndarray) -> float:
    """The score from which a peak in a labelled picture is taken for a target that lacks its box.

    Only objects that are nearly copies of each other can be told from hard clutter by score.
    """
    low = float(np.percentile(targets, 5))
    return 0.92 * low if low > _UNMISTAKABLE else math.inf
