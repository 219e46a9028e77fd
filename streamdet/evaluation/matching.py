"""Which labelled box, if any, each detection in a frame belongs to."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from streamdet.drawing.outlines import Placed
from streamdet.labels import Box
from streamdet.results import Detection


class Outcome(StrEnum):
    """What a detection is. Everything but a hit is a false alarm."""

    HIT = "hit"
    CLUTTER = "clutter"
    WRONG_LABEL = "wrong_label"
    CONFUSER = "confuser"
    DUPLICATE = "duplicate"


@dataclass(frozen=True, slots=True)
class Match:
    detection: Detection
    outcome: Outcome
    box: int | None  # the index of the box that it lies on; None on clutter


@dataclass(frozen=True, slots=True)
class MatchedFrame:
    boxes: tuple[Box, ...]
    matches: tuple[Match, ...]  # most confident first
    ignored: tuple[Box, ...] = ()  # regions that hold neither background nor a miss
    set_aside: tuple[Detection, ...] = ()  # in those regions, and no hits

    @property
    def detections(self) -> list[Detection]:
        """All of them, most confident first."""
        every = [m.detection for m in self.matches] + list(self.set_aside)
        return sorted(every, key=lambda d: -d.confidence)

    def best_on_boxes(self, threshold: float = -math.inf) -> list[Match | None]:
        """For each box: its hit or else its most confident detection, of those at `threshold`."""
        best: list[Match | None] = [None] * len(self.boxes)
        for m in self.matches:
            if m.box is None or m.detection.confidence < threshold:
                continue
            if best[m.box] is None or m.outcome is Outcome.HIT:
                best[m.box] = m
        return best


def match(
    detections: Iterable[Detection],
    boxes: Sequence[Box],
    labels: Collection[str],
    ignored: Sequence[Box] = (),
) -> MatchedFrame:
    """Match one frame's detections to its boxes. A box with none of `labels` is a confuser.

    A detection lies on a box when its centre is in the ellipse around the box's centre whose
    half-axes are a quarter of its width and height, turned with the box. The most confident
    detection chooses first, and hits the nearest free box of its label that it lies on. So the
    matches at any threshold are the first of these. One that hits nothing, and whose centre is in
    a region to ignore, is set aside.
    """
    geometry = [(b.x, b.y, b.width, b.height, math.radians(b.angle or 0)) for b in boxes]
    x, y, width, height, turn = np.array(geometry).reshape(-1, 5).T
    cos, sin = np.cos(turn), np.sin(turn)
    taken: set[int] = set()
    matches, set_aside = [], []
    for found in sorted(detections, key=lambda d: -d.confidence):
        dx, dy = found.x - x, found.y - y
        reach = 4 * np.hypot((dx * cos - dy * sin) / width, (dx * sin + dy * cos) / height)
        under = sorted(np.flatnonzero(reach <= 1).tolist(), key=reach.__getitem__)
        alike = [i for i in under if boxes[i].label == found.label]
        if free := [i for i in alike if i not in taken]:
            taken.add(free[0])
            matches.append(Match(found, Outcome.HIT, free[0]))
        elif any(holds(region, found) for region in ignored):
            set_aside.append(found)
        elif alike:
            matches.append(Match(found, Outcome.DUPLICATE, alike[0]))
        elif under:
            known = boxes[under[0]].label in labels
            matches.append(
                Match(found, Outcome.WRONG_LABEL if known else Outcome.CONFUSER, under[0])
            )
        else:
            matches.append(Match(found, Outcome.CLUTTER, None))
    return MatchedFrame(tuple(boxes), tuple(matches), tuple(ignored), tuple(set_aside))


def holds(region: Placed, found: Placed) -> bool:
    """Whether the centre of `found` is within `region`."""
    dx, dy, turn = found.x - region.x, found.y - region.y, math.radians(region.angle or 0)
    across, down = (
        dx * math.cos(turn) - dy * math.sin(turn),
        dx * math.sin(turn) + dy * math.cos(turn),
    )
    return abs(across) <= region.width / 2 and abs(down) <= region.height / 2


def peak_errors(frame: MatchedFrame, labels: Collection[str]) -> list[float]:
    """Each target's distance in pixels from the highest peak of its label; infinite with none.

    This is the MACH paper's measure, which knows no threshold. Where a label has several targets
    in the frame, a peak counts for the nearest.
    """
    errors = {i: math.inf for i, box in enumerate(frame.boxes) if box.label in labels}
    centres = np.array([(box.x, box.y) for box in frame.boxes]).reshape(-1, 2)
    names = np.array([box.label for box in frame.boxes], dtype=object)
    for m in reversed(frame.matches):
        alike = np.flatnonzero(names == m.detection.label)
        if alike.size:
            distances = np.hypot(*(centres[alike] - (m.detection.x, m.detection.y)).T)
            errors[int(alike[distances.argmin()])] = float(distances.min())
    return list(errors.values())
