"""The summary figures of matched frames. `dataclasses.asdict` of a Summary is plain JSON."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from streamdet.evaluation.coco import average_precisions
from streamdet.evaluation.curves import Curve, curve
from streamdet.evaluation.matching import MatchedFrame, Outcome, peak_errors
from streamdet.evaluation.thresholds import OperatingPoint, Setting, operating_points, suggested

# The MACH paper's limits on the peak error.
HIT_PX = 2
NEAR_HIT_PX = 10


@dataclass(frozen=True)
class Figures:
    """Of one label or of all. The last two cover every threshold; the rest are at one."""

    targets: int
    found: int
    recall: float | None
    precision: float | None
    false_alarms: int
    false_alarms_per_frame: float
    recall_at_equal_error: float | None
    average_precision: float | None


@dataclass(frozen=True)
class Confusion:
    """Each box counts once, under its own label: in `found_as` or in `undetected`."""

    found_as: dict[str, dict[str, int]]
    undetected: dict[str, int]
    clutter: dict[str, int]  # detections on no box, by their label


@dataclass(frozen=True)
class PeakError:
    hits: int
    near_hits: int
    misses: int
    median_px: float | None  # of hits and near hits
    mean_of_misses_px: float | None  # of those that have a peak at all


@dataclass(frozen=True)
class AngularError:
    """In degrees, over the hits for which both the bank and the labels give a value."""

    count: int
    median: float
    mean: float
    percentile_90: float


@dataclass(frozen=True)
class Summary(Figures):
    frames: int
    trained_on: int  # frames that were among the bank's training pictures
    threshold: float
    # As COCO defines them: at an overlap of 0.5, and over overlaps from 0.5 to 0.95.
    ap50: float | None
    ap50_95: float | None
    false_alarm_causes: dict[str, int]
    labels: dict[str, Figures]
    confusers: dict[str, int]  # boxes of each label that the bank does not know
    confusion: Confusion
    peak_error: PeakError
    aspect_error: AngularError | None
    angle_error: AngularError | None
    thresholds: list[Setting]  # falling
    operating_points: list[OperatingPoint]


def summarise(
    frames: Sequence[MatchedFrame], labels: Collection[str], threshold: float, trained_on: int = 0
) -> Summary:
    """Sum up `frames` for a bank that knows `labels` and passes confidences from `threshold`."""
    whole = curve(frames, labels)
    passed = [(f, m) for f in frames for m in f.matches if m.detection.confidence >= threshold]
    outcomes = Counter(m.outcome for _, m in passed)
    hits = [
        (f.boxes[m.box], m.detection)
        for f, m in passed
        if m.outcome is Outcome.HIT and m.box is not None
    ]
    confusers = Counter(box.label for f in frames for box in f.boxes if box.label not in labels)
    by_overlap = average_precisions(frames, labels)
    settings = suggested(whole, threshold)
    return Summary(
        **vars(_figures(whole, threshold)),
        frames=len(frames),
        trained_on=trained_on,
        threshold=float(threshold),
        ap50=None if by_overlap is None else float(by_overlap[0]),
        ap50_95=None if by_overlap is None else float(by_overlap.mean()),
        false_alarm_causes={o.value: outcomes[o] for o in Outcome if o is not Outcome.HIT},
        labels={label: _figures(curve(frames, [label]), threshold) for label in labels},
        confusers=dict(sorted(confusers.items())),
        confusion=_confusion(frames, list(labels), sorted(confusers), threshold),
        peak_error=_peak_error(np.array([e for f in frames for e in peak_errors(f, labels)])),
        aspect_error=_angular_error([(box.aspect, found.aspect) for box, found in hits]),
        angle_error=_angular_error([(box.angle, found.angle) for box, found in hits]),
        thresholds=settings,
        operating_points=operating_points(settings, whole),
    )


def _figures(counts: Curve, threshold: float) -> Figures:
    at = counts.index(threshold)
    return Figures(
        targets=counts.targets,
        found=int(counts.hits[at]),
        recall=float(counts.recall[at]) if counts.targets else None,
        precision=float(counts.precision[at]) if at else None,
        false_alarms=int(counts.false_alarms[at]),
        false_alarms_per_frame=float(counts.false_alarms_per_frame[at]),
        recall_at_equal_error=counts.recall_at_equal_error,
        average_precision=counts.average_precision,
    )


def _confusion(
    frames: Sequence[MatchedFrame], labels: list[str], confusers: list[str], threshold: float
) -> Confusion:
    found_as = {label: dict.fromkeys(labels, 0) for label in labels + confusers}
    undetected, clutter = dict.fromkeys(found_as, 0), dict.fromkeys(labels, 0)
    for frame in frames:
        for box, best in zip(frame.boxes, frame.best_on_boxes(threshold), strict=True):
            if best is None:
                undetected[box.label] += 1
            else:
                found_as[box.label][best.detection.label] += 1
        for m in frame.matches:
            if m.outcome is Outcome.CLUTTER and m.detection.confidence >= threshold:
                clutter[m.detection.label] += 1
    return Confusion(found_as, undetected, clutter)


def _peak_error(errors: np.ndarray) -> PeakError:
    close, far = errors[errors <= NEAR_HIT_PX], errors[errors > NEAR_HIT_PX]
    placed = far[np.isfinite(far)]
    return PeakError(
        hits=int((close <= HIT_PX).sum()),
        near_hits=int((close > HIT_PX).sum()),
        misses=len(far),
        median_px=float(np.median(close)) if close.size else None,
        mean_of_misses_px=float(placed.mean()) if placed.size else None,
    )


def _angular_error(pairs: list[tuple[float | None, float | None]]) -> AngularError | None:
    errors = [abs((a - b + 180) % 360 - 180) for a, b in pairs if a is not None and b is not None]
    if not errors:
        return None
    median, high = np.percentile(errors, [50, 90]).tolist()
    return AngularError(len(errors), median, float(np.mean(errors)), high)
