"""How much of one detector's output another reproduces: the check on the screen."""

from collections.abc import Iterable

import numpy as np

from streamdet.detection.detector import Detector
from streamdet.evaluation.matching import Outcome, match
from streamdet.labels import Box


def agreement(
    tested: Detector, reference: Detector, frames: Iterable[np.ndarray]
) -> tuple[int, int]:
    """How many of the reference's detections `tested` hits with the same label, and of how many."""
    kept = total = 0
    for frame in frames:
        boxes = [
            Box(d.label, d.x - (d.width - 1) / 2, d.y - (d.height - 1) / 2, d.width, d.height)
            for d in reference.detect(frame)
        ]
        matched = match(tested.detect(frame), boxes, reference.bank.labels)
        kept += sum(m.outcome is Outcome.HIT for m in matched.matches)
        total += len(boxes)
    return kept, total
