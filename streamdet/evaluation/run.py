"""Running a detector over labelled pictures."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamdet.detection.detector import Detector
from streamdet.errors import InputError
from streamdet.evaluation.figures import Summary, summarise
from streamdet.evaluation.gallery import Gallery
from streamdet.evaluation.matching import MatchedFrame, match
from streamdet.labels import Example
from streamdet.results import Detection

# Peaks asked for beyond a frame's boxes: enough for curves up to several false alarms a frame.
_SPARE_PEAKS = 10


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    frames: list[MatchedFrame]
    gallery: Gallery


def evaluate(
    detector: Detector, examples: Iterable[Example], min_confidence: float | None = None
) -> Evaluation:
    """Judge `detector` at its bank's threshold, or at `min_confidence`. Pictures are not kept."""
    labels = tuple(detector.bank.labels)
    threshold = detector.bank.threshold if min_confidence is None else min_confidence
    gallery = Gallery(labels, threshold)
    frames, familiar, trained_on = [], 0, set(detector.bank.report.get("pictures", ()))
    for example in examples:
        _check_spelling(example, labels)
        try:
            detections = all_peaks(detector, example, threshold)
        except InputError as error:
            raise InputError(f"{example.name}: {error}") from error
        frames.append(match(detections, example.boxes, labels, example.ignored))
        familiar += fingerprint(example.pixels) in trained_on
        gallery.add(example, frames[-1])
    if not frames:
        raise InputError("there are no pictures to evaluate")
    return Evaluation(summarise(frames, labels, threshold, familiar), frames, gallery)


def fingerprint(pixels: np.ndarray) -> str:
    """By which a bank knows the pictures that it was trained on."""
    return hashlib.blake2b(np.ascontiguousarray(pixels).data, digest_size=6).hexdigest()


def _check_spelling(example: Example, labels: tuple[str, ...]) -> None:
    """Keep a target in another letter case from counting as a confuser. Letters may be classes."""
    spellings = {label.casefold(): label for label in labels if len(label) > 1}
    for box in example.boxes:
        if box.label not in labels and (known := spellings.get(box.label.casefold())):
            raise InputError(
                f"{box.place or example.name}: the label {box.label!r} is {known!r} in the bank; "
                "spell it as the bank does"
            )


def all_peaks(detector: Detector, example: Example, threshold: float) -> list[Detection]:
    """What the daemon would report, then the weaker peaks that the curves need.

    The first come from a search of their own: one without thresholds also looks where the screen
    would not, and could credit the bank with targets that it misses in service.
    """
    reported = detector.detect(example.pixels, min_confidence=threshold)
    peaks = detector.detect(example.pixels, best=len(reported) + len(example.boxes) + _SPARE_PEAKS)
    return reported + [peak for peak in peaks if peak.confidence < threshold]
