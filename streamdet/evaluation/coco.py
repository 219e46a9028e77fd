"""Average precision as COCO defines it: by overlap of upright boxes, averaged over the labels."""

from collections.abc import Collection, Sequence

import numpy as np

from streamdet.drawing.outlines import Placed, corners
from streamdet.evaluation.matching import MatchedFrame

OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_DETECTIONS = 100  # of one label in one frame


def average_precisions(
    frames: Sequence[MatchedFrame], labels: Collection[str]
) -> np.ndarray | None:
    """At each of OVERLAPS, the mean over the labels that have targets; None if none has."""
    found = [own for label in labels if (own := _of_label(frames, label)) is not None]
    return np.mean(found, axis=0) if found else None


def _of_label(frames: Sequence[MatchedFrame], label: str) -> np.ndarray | None:
    confidences, verdicts, targets = [], [], 0
    for frame in frames:
        detections = [d for d in frame.detections if d.label == label][:_MOST_DETECTIONS]
        boxes = _edges([box for box in frame.boxes if box.label == label])
        targets += len(boxes)
        confidences += [d.confidence for d in detections]
        verdicts.append(_judge(_edges(detections), boxes, _edges(frame.ignored)))
    if not targets:
        return None
    ranked = np.hstack(verdicts)[:, np.argsort(np.negative(confidences), kind="stable")]
    precisions = []
    for row in ranked:
        hits = np.cumsum(row[row >= 0])
        envelope = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        precisions.append(np.append(envelope, 0)[np.searchsorted(hits / targets, _RECALLS)].mean())
    return np.array(precisions)


def _judge(found: np.ndarray, boxes: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """(OVERLAPS, detections): 1 for a hit, 0 for a false alarm, -1 within a region to ignore."""
    shared = _shared(found, boxes)
    overlaps = shared / (_areas(found)[:, None] + _areas(boxes) - shared)
    within = (_shared(found, ignored) / _areas(found)[:, None]).max(axis=1, initial=0)
    verdicts = -(within >= OVERLAPS[:, None]).astype(int)
    free = np.ones((len(OVERLAPS), len(boxes)), np.bool_)
    for i in np.flatnonzero(overlaps.max(axis=1, initial=0) >= OVERLAPS[0]):
        left = overlaps[i] * free
        hit = left.max(axis=1) >= OVERLAPS
        verdicts[hit, i], free[hit, left.argmax(axis=1)[hit]] = 1, False
    return verdicts


def _edges(boxes: Sequence[Placed]) -> np.ndarray:
    """(n, 2, 2): the least x and y of each, and the greatest."""
    points = np.array([corners(box) for box in boxes]).reshape(-1, 4, 2)
    return np.stack([points.min(axis=1), points.max(axis=1)], axis=1)


def _areas(edges: np.ndarray) -> np.ndarray:
    return (edges[:, 1] - edges[:, 0]).prod(axis=1)


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = np.minimum(a[:, None, 1], b[:, 1]) - np.maximum(a[:, None, 0], b[:, 0])
    return sides.clip(0).prod(axis=2)
