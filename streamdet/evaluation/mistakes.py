"""What went wrong in a frame. A miss and the false alarm that explains it are one mistake."""

import math
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from streamdet.evaluation.matching import Match, MatchedFrame, Outcome, holds
from streamdet.labels import Box
from streamdet.results import Detection


class Cause(StrEnum):
    NOT_FOUND = "not_found"
    TOO_FAINT = "too_faint"  # a peak of its label is on it, under the threshold
    MISPLACED = "misplaced"  # a detection is on it, too far from its centre for a hit
    WRONG_LABEL = "wrong_label"
    CLUTTER = "clutter"
    CONFUSER = "confuser"
    DUPLICATE = "duplicate"


@dataclass(frozen=True, slots=True)
class Mistake:
    image: str  # its full path
    cause: Cause
    miss: bool
    false_alarm: bool
    box: Box | None
    detection: Detection | None

    @property
    def subject(self) -> Box | Detection:
        subject = self.box if self.miss else self.detection
        assert subject is not None
        return subject

    @property
    def badness(self) -> float:
        """False alarms by their confidence; then targets not found; then the faintest peaks."""
        if self.detection is None:
            return 0.0
        return self.detection.confidence if self.false_alarm else -self.detection.confidence

    def as_map(self) -> dict[str, Any]:
        """Plain JSON values."""
        return asdict(self) | {"x": self.subject.x, "y": self.subject.y}


def find_mistakes(
    name: str, frame: MatchedFrame, labels: Collection[str], threshold: float
) -> Iterator[Mistake]:
    """Each miss and each false alarm of the picture called `name` is in exactly one of these."""
    image = _full_path(name)
    hits = {m.box: m.detection for m in frame.matches if m.outcome is Outcome.HIT}
    alarms = [
        m
        for m in frame.matches
        if m.outcome is not Outcome.HIT and m.detection.confidence >= threshold
    ]
    for index, box in enumerate(frame.boxes):
        faint = hits.get(index)
        if box.label not in labels or (faint and faint.confidence >= threshold):
            continue
        if alarm := _explaining(alarms, index, box):
            alarms.remove(alarm)
            cause = Cause.MISPLACED if alarm.box is None else Cause.WRONG_LABEL
            yield Mistake(image, cause, True, True, box, alarm.detection)
        else:
            cause = Cause.TOO_FAINT if faint else Cause.NOT_FOUND
            yield Mistake(image, cause, True, False, box, faint)
    for m in alarms:
        under = None if m.box is None else frame.boxes[m.box]
        yield Mistake(image, Cause(m.outcome), False, True, under, m.detection)


def offset_px(box: Box, found: Detection) -> float:
    return math.hypot(found.x - box.x, found.y - box.y)


def _explaining(alarms: list[Match], index: int, box: Box) -> Match | None:
    """The one that the confusion matrix counts for the box, or else the nearest just off it."""
    if counted := next((m for m in alarms if m.box == index), None):
        return counted
    near = [
        m for m in alarms if m.box is None and (holds(box, m.detection) or holds(m.detection, box))
    ]
    return min(
        near,
        key=lambda m: (m.detection.label != box.label, offset_px(box, m.detection)),
        default=None,
    )


def _full_path(name: str) -> str:
    path = Path(name).absolute()
    return str(path.parent.resolve() / path.name if ".." in path.parts else path)
