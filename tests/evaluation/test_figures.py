import json
import math
from dataclasses import asdict

import numpy as np
import pytest

from streamdet import Detection
from streamdet.evaluation import tables
from streamdet.evaluation.curves import curve
from streamdet.evaluation.figures import summarise
from streamdet.evaluation.matching import match, peak_errors
from streamdet.labels import Box

LABELS = ("a", "b")


def box(label, x, y=50, **more):
    """40 × 20, so that its ellipse has half-axes of 10 and 5."""
    return Box(label, x - 19.5, y - 9.5, 40, 20, **more)


def found(label, x, y=50, confidence=0.9, **more):
    return Detection(label, x, y, 40, 20, confidence, 0.5, **more)


def outcomes(detections, boxes):
    return [(m.outcome, m.box) for m in match(detections, boxes, LABELS).matches]


@pytest.mark.parametrize(
    ("dx", "dy", "angle", "hit"),
    [
        (10, 0, None, True),
        (10.1, 0, None, False),
        (0, -5, None, True),
        (0, 5.1, None, False),
        (8, 4, None, False),
        (0, 9, 90, True),
        (9, 0, 90, False),
        (6, -6, 45, True),
        (6, 6, 45, False),
    ],
)
def test_a_hit_lies_in_the_quarter_ellipse_of_the_turned_box(dx, dy, angle, hit):
    [(outcome, _)] = outcomes([found("a", 50 + dx, 50 + dy)], [box("a", 50, angle=angle)])
    assert outcome == ("hit" if hit else "clutter")


def test_each_kind_of_false_alarm_is_told_apart():
    detections = [
        found("a", 50, confidence=0.7),
        found("a", 58, confidence=0.8),
        found("b", 50, confidence=0.9),
        found("a", 150, confidence=0.6),
        found("b", 250, confidence=0.5),
    ]
    assert outcomes(detections, [box("a", 50), box("stranger", 150)]) == [
        ("wrong_label", 0),
        ("hit", 0),
        ("duplicate", 0),
        ("confuser", 1),
        ("clutter", None),
    ]


def test_overlapping_boxes_are_each_hit_once_nearest_first():
    detections = [found("a", 55), found("a", 56, confidence=0.8)]
    boxes = [box("a", 50), box("a", 56), box("b", 55)]
    assert outcomes(detections, boxes) == [("hit", 1), ("hit", 0)]


def test_peak_error_takes_the_highest_peak_of_the_label_nearest_each_target():
    detections = [
        found("a", 53, 54, 0.2),
        found("a", 50, 50, 0.1),
        found("a", 230, 50, 0.9),
        found("a", 200, 50, 0.8),
    ]
    boxes = [box("a", 50), box("stranger", 90), box("a", 200), box("b", 50)]
    assert peak_errors(match(detections, boxes, LABELS), LABELS) == [5, 30, math.inf]


def worked_example():
    """By falling confidence: hit, wrong label, hit, confuser | hit, clutter. Four targets."""
    first = match(
        [found("a", 51, confidence=0.9, aspect=5), found("a", 150, confidence=0.8)],
        [box("a", 50, aspect=355), box("b", 150)],
        LABELS,
    )
    second = match(
        [
            found("b", 54, confidence=0.7, aspect=100),
            found("b", 250, confidence=0.5),
            found("a", 150, confidence=0.4, aspect=0),
        ],
        [box("b", 50, aspect=70), box("a", 150, aspect=180), box("stranger", 250)],
        LABELS,
    )
    return [first, second, match([found("a", 9, confidence=0.3)], [], LABELS)]


def test_the_figures_of_a_worked_example():
    s = summarise(worked_example(), LABELS, threshold=0.5)
    assert (s.frames, s.targets, s.found, s.recall, s.precision) == (3, 4, 2, 0.5, 0.5)
    assert (s.false_alarms, s.false_alarms_per_frame) == (2, 2 / 3)
    assert s.false_alarm_causes == {"clutter": 0, "wrong_label": 1, "confuser": 1, "duplicate": 0}
    assert s.recall_at_equal_error == 0.5
    assert s.average_precision == pytest.approx((1 + 2 / 3 + 3 / 5) / 4)
    assert s.labels["a"].average_precision == pytest.approx((1 + 2 / 3) / 2)
    assert s.confusers == {"stranger": 1}
    assert s.confusion.found_as == {
        "a": {"a": 1, "b": 0},
        "b": {"a": 1, "b": 1},
        "stranger": {"a": 0, "b": 1},
    }
    assert s.confusion.undetected == {"a": 1, "b": 0, "stranger": 0}
    assert s.confusion.clutter == {"a": 0, "b": 0}
    assert (s.peak_error.hits, s.peak_error.near_hits, s.peak_error.misses) == (2, 1, 1)
    assert (s.aspect_error.count, s.aspect_error.mean, s.angle_error) == (2, 20, None)
    assert [(p.recall, p.threshold) for p in s.operating_points] == [(0.25, 0.9), (0.75, 0.4)]


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_tied_detections_does_not_matter(step):
    counts = curve([match([found("a", 50), found("a", 99)][::step], [box("a", 50)], LABELS)], "a")
    assert (counts.average_precision, counts.recall_at_equal_error) == (0.5, 0.5)
    assert counts.recall_within(0) == 0


def test_every_point_of_the_curve_equals_matching_afresh_at_its_threshold():
    rng = np.random.default_rng(0)
    boxes = [box(label, x) for label, x in zip("abab?", range(50, 110, 12), strict=True)]
    detections = [
        found(rng.choice(LABELS), rng.uniform(30, 120), confidence=rng.integers(10) / 10)
        for _ in range(30)
    ]
    counts = curve([match(detections, boxes, LABELS)], LABELS)
    assert counts.hits[-1] == 4
    for threshold in np.arange(0, 1.1, 0.05):
        passed = [d for d in detections if d.confidence >= threshold]
        hits = sum(outcome == "hit" for outcome, _ in outcomes(passed, boxes))
        at = counts.index(threshold)
        assert (counts.hits[at], counts.false_alarms[at]) == (hits, len(passed) - hits)


@pytest.mark.parametrize(("boxes", "recall"), [([], None), ([box("a", 50)], 0)])
def test_no_detections_still_give_strict_json(boxes, recall):
    s = summarise([match([], boxes, LABELS)], LABELS, 0.5)
    figures = json.loads(json.dumps(asdict(s), allow_nan=False))
    assert figures["recall"] == figures["average_precision"] == recall
    assert figures["precision"] is None


def test_rounding_never_flatters():
    assert [tables.percent(v) for v in (0.9999, 1, None)] == ["99.9%", "100.0%", "–"]
    shown = [tables.confidence(v) for v in (0.6, 0.6789, 0.9999876, 0.0001239, 0, 1)]
    assert shown == ["0.600", "0.678", "0.9999876", "0.000123", "0.000", "1.000"]
