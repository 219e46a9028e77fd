"""Close-ups of the worst misses and false alarms, gathered while the frames go by."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamdet.drawing.pictures import Placed, corners, draw_outline, to_display
from streamdet.evaluation.matching import Match, MatchedFrame, Outcome
from streamdet.labels import Box, Example

SIDE = 256  # of a close-up, in pixels
_COUNT = 12  # of each kind, so that memory and the page do not grow with the data
_BOX_COLOUR, _DETECTION_COLOUR = (255, 200, 80), (40, 160, 255)  # BGR, as in the page's legend


@dataclass(frozen=True, eq=False)
class Mistake:
    """A missed box with the best detection on it, or a false alarm with the box under it."""

    frame: str
    box: Box | None
    match: Match | None
    badness: float
    picture: np.ndarray


class Gallery:
    """`misses` and `false_alarms` hold the worst so far, worst first."""

    def __init__(self, labels: tuple[str, ...], threshold: float) -> None:
        self._labels, self._threshold = labels, threshold
        self.misses: list[Mistake] = []
        self.false_alarms: list[Mistake] = []

    def add(self, example: Example, frame: MatchedFrame) -> None:
        picture = None

        def offer(kept: list[Mistake], badness: float, box: Box | None, m: Match | None) -> None:
            nonlocal picture
            if len(kept) == _COUNT and badness <= kept[-1].badness:
                return
            picture = to_display(example.pixels) if picture is None else picture
            kept.append(Mistake(example.name, box, m, badness, _close_up(picture, box, m)))
            kept.sort(key=lambda mistake: -mistake.badness)
            del kept[_COUNT:]

        passed, faint = frame.best_on_boxes(self._threshold), frame.best_on_boxes()
        for box, reported, seen in zip(frame.boxes, passed, faint, strict=True):
            if box.label in self._labels and not (reported and reported.outcome is Outcome.HIT):
                shown = reported or seen
                offer(self.misses, _badness_of_miss(shown), box, shown)
        for m in frame.matches:
            if m.outcome is not Outcome.HIT and m.detection.confidence >= self._threshold:
                under = None if m.box is None else frame.boxes[m.box]
                offer(self.false_alarms, m.detection.confidence, under, m)


def _badness_of_miss(m: Match | None) -> float:
    """No peak at all is worst, then the surest wrong label, then the faintest right one."""
    if m is None:
        return math.inf
    return -m.detection.confidence if m.outcome is Outcome.HIT else m.detection.confidence


def _close_up(picture: np.ndarray, box: Box | None, m: Match | None) -> np.ndarray:
    outlines: list[tuple[Placed, tuple[int, int, int]]] = [(box, _BOX_COLOUR)] if box else []
    outlines += [(m.detection, _DETECTION_COLOUR)] if m else []
    subject = outlines[0][0]
    reach = 1.25 * math.hypot(subject.width, subject.height)
    zoom = SIDE / min(reach, 1.1 * max(picture.shape[:2]))
    shift = (SIDE - 1) / 2 - zoom * np.array([subject.x, subject.y])
    # Enlarged pixels stay square, so that the picture shows no detail that the sensor lacks.
    flags = cv2.INTER_NEAREST if zoom > 1 else cv2.INTER_LINEAR
    view = cv2.warpAffine(picture, np.c_[zoom * np.eye(2), shift], (SIDE, SIDE), flags=flags)
    for placed, colour in outlines:
        # The box is the wider line, so that it still shows under a detection that fits it exactly.
        draw_outline(view, zoom * corners(placed) + shift, colour, 4 if placed is box else 2)
    return view
