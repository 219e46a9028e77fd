"""Running a detector over labelled pictures."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamdet.detection.detector import Detector
from streamdet.errors import InputError
from streamdet.evaluation.cautions import cautions
from streamdet.evaluation.curves import Curve, curve
from streamdet.evaluation.figures import Summary, summarise
from streamdet.evaluation.gallery import Gallery
from streamdet.evaluation.matching import MatchedFrame, match
from streamdet.evaluation.mistakes import Mistake, find_mistakes
from streamdet.evaluation.thresholds import measured, operating_points
from streamdet.labels import Example, Examples
from streamdet.results import Detection

# Peaks asked for beyond a frame's boxes: enough for curves up to several false alarms a frame.
_SPARE_PEAKS = 10


@dataclass(frozen=True)
class Evaluation:
    summary: Summary
    frames: list[MatchedFrame]
    mistakes: list[Mistake]  # every one, worst first
    pictures: dict[Mistake, bytes]  # of the worst, as JPEG files
    cautions: list[str]

    def as_map(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        mistakes = [mistake.as_map() for mistake in self.mistakes]
        return asdict(self.summary) | {"cautions": self.cautions, "mistakes": mistakes}


def evaluate(
    detector: Detector,
    examples: Iterable[Example],
    min_confidence: float | None = None,
    again: Callable[[], Iterable[Example]] | None = None,
) -> Evaluation:
    """Judge `detector` at its bank's threshold, or at `min_confidence`.

    Pictures are not kept, so to try other thresholds it reads them `again`. A list, or what
    `read_examples` gives, needs no such function. Without one, no other threshold is offered.
    """
    labels = tuple(detector.bank.labels)
    threshold = detector.bank.threshold if min_confidence is None else min_confidence
    gallery = Gallery(threshold)
    frames, mistakes = [], []
    familiar, trained_on = 0, set(detector.bank.report.get("pictures", ()))
    for example in examples:
        _check_spelling(example, labels)
        with _naming(example):
            detections = all_peaks(detector, example, threshold)
        frames.append(frame := match(detections, example.boxes, labels, example.ignored))
        familiar += fingerprint(example.pixels) in trained_on
        for mistake in find_mistakes(example.name, frame, labels, threshold):
            mistakes.append(mistake)
            gallery.offer(mistake, example.pixels, frame)
    if not frames:
        raise InputError("there are no pictures to evaluate")
    mistakes.sort(key=lambda mistake: -mistake.badness)

    again, counts = again or _rereader(examples), curve(frames, labels)
    settings = measured(counts, threshold, partial(_search, detector, again) if again else None)
    summary = replace(
        summarise(frames, labels, threshold, familiar),
        thresholds=settings,
        operating_points=operating_points(settings, counts),
    )
    notes = cautions(summary, mistakes, detector.bank)
    return Evaluation(summary, frames, mistakes, gallery.pictures, notes)


def _rereader(examples: Iterable[Example]) -> Callable[[], Iterable[Example]] | None:
    if isinstance(examples, Examples):
        return examples.again
    return examples.__iter__ if isinstance(examples, Collection) else None


def _search(
    detector: Detector, read: Callable[[], Iterable[Example]], thresholds: Collection[float]
) -> dict[float, Curve]:
    labels = detector.bank.labels
    frames: dict[float, list[MatchedFrame]] = {threshold: [] for threshold in thresholds}
    for example in read():
        for threshold, own in frames.items():
            with _naming(example):
                detections = detector.detect(example.pixels, min_confidence=threshold)
            own.append(match(detections, example.boxes, labels, example.ignored))
    return {threshold: curve(own, labels) for threshold, own in frames.items()}


@contextmanager
def _naming(example: Example) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{example.name}: {error}") from error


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
