"""Hits and false alarms as the threshold falls, and the figures that sum them up."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from streamdet.evaluation.matching import MatchedFrame, Outcome


@dataclass(frozen=True, eq=False)
class Curve:
    """Counts at each distinct confidence, starting from an infinite threshold that passes none.

    Detections that tie pass or fail together, so their order never flatters a figure. Figures
    that need targets are None without them.
    """

    thresholds: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray
    targets: int
    frames: int

    @property
    def recall(self) -> np.ndarray:
        return self.hits / max(self.targets, 1)

    @property
    def precision(self) -> np.ndarray:
        return np.r_[1, self.hits[1:] / (self.hits + self.false_alarms)[1:]]

    @property
    def false_alarms_per_frame(self) -> np.ndarray:
        return self.false_alarms / max(self.frames, 1)

    def index(self, threshold: float) -> int:
        """The point that holds the detections whose confidence reaches `threshold`."""
        return int((self.thresholds >= threshold).sum()) - 1

    def index_within(self, false_alarms_per_frame: float) -> int:
        """The point with the most hits within that rate, at the highest threshold that has them."""
        return int(self.hits[self.false_alarms_per_frame <= false_alarms_per_frame].argmax())

    def recall_within(self, false_alarms_per_frame: float) -> float | None:
        """The best recall at no more than that rate."""
        recall = float(self.recall[self.index_within(false_alarms_per_frame)])
        return recall if self.targets else None

    @property
    def recall_at_equal_error(self) -> float | None:
        """Where misses equal false alarms, so that recall equals precision."""
        recall = float(np.interp(self.targets, self.hits + self.false_alarms, self.recall))
        return recall if self.targets else None

    @property
    def average_precision(self) -> float | None:
        """The area under the precision envelope, over every point (Pascal VOC from 2010)."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(np.diff(self.hits) @ envelope[1:] / self.targets) if self.targets else None


def curve(frames: Sequence[MatchedFrame], labels: Collection[str]) -> Curve:
    """The curve of the targets and detections that have one of `labels`, pooled."""
    matches = [m for frame in frames for m in frame.matches if m.detection.label in labels]
    negated, rank = np.unique([-m.detection.confidence for m in matches], return_inverse=True)
    hit = np.array([m.outcome is Outcome.HIT for m in matches], bool)
    hits, false_alarms = (
        np.bincount(rank[kind] + 1, minlength=len(negated) + 1).cumsum() for kind in (hit, ~hit)
    )
    targets = sum(box.label in labels for frame in frames for box in frame.boxes)
    return Curve(np.r_[np.inf, -negated], hits, false_alarms, targets, len(frames))
