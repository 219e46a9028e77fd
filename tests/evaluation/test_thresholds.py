"""Every threshold that is printed gives the figures printed beside it."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from streamdet import Detector
from streamdet.evaluation import tables
from streamdet.evaluation.run import evaluate
from streamdet.labels import Example, read_examples
from tests.evaluation.scripted import Scripted, box, on
from tests.offline.commands import run
from tests.scenes import COLS, ROWS, pattern, scene

A, B, C, ELSEWHERE = (box("a", left) for left in (0, 40, 80, 120))
EXAMPLES = [Example("a.png", scene(), (A, B, C))]


def kept_promises(detector):
    """The table's rows as (text, found, false alarms), once each has been tried as typed."""
    summary = evaluate(detector, EXAMPLES).summary
    rows = [(row[0], int(row[1]), int(row[3])) for row in tables.tables(summary)[0].rows]
    points = [p for p in summary.operating_points if p.threshold]
    assert all(p.false_alarms <= p.false_alarms_per_frame for p in points)
    for text, *promised in [*rows, *((str(p.threshold), p.found, p.false_alarms) for p in points)]:
        again = evaluate(detector, EXAMPLES, float(text.split()[0])).summary
        assert [again.found, again.false_alarms] == promised, text
    return rows


def scripted(*lists):
    return Scripted(*([on(place, "a", level) for place, level in own] for own in lists), labels="a")


@pytest.mark.parametrize(
    ("hit", "alarm", "text"),
    [(0.980139, 0.980132, "0.980139"), (1 - 1e-13, 1 - 3e-13, "0.9999999999999"), (1, 0.7, "0.99")],
)
def test_a_threshold_has_the_digits_to_part_a_hit_from_a_false_alarm(hit, alarm, text):
    rows = kept_promises(scripted([(A, hit), (ELSEWHERE, alarm)]))
    assert rows == [(text, 1, 0), ("0.5 (current)", 1, 1)]


def test_a_target_that_the_real_search_never_finds_is_not_promised():
    detector = scripted([(A, 0.9), (B, 0.315)], [(C, 0.0108)])
    assert kept_promises(detector) == [("0.5 (current)", 1, 0), ("0.31", 2, 0)]


def test_a_false_alarm_that_only_a_lower_threshold_follows_up_is_owned_up_to():
    detector = scripted([(A, 0.9), (B, 0.455), (C, 0.2)], [], [(ELSEWHERE, 0.3)])
    assert kept_promises(detector) == [("0.5 (current)", 1, 0), ("0.45", 2, 0), ("0.2", 3, 1)]


@pytest.mark.parametrize(("unlocked", "text"), [([], "0.4"), ([(B, 0.8)], "0.4000123")])
def test_the_banks_threshold_is_shortened_only_if_that_changes_nothing(unlocked, text):
    detector = scripted([(A, 0.9)], [], unlocked)
    detector.bank.threshold = 0.4000123
    assert (f"{text} (current)", 1, 0) in kept_promises(detector)


def test_pictures_that_cannot_be_read_again_get_no_unchecked_threshold():
    summary = evaluate(scripted([(A, 0.9), (B, 0.3)]), iter(EXAMPLES)).summary
    assert [setting.min_confidence for setting in summary.thresholds] == [0.5]
    assert {point.threshold for point in summary.operating_points} == {0.5}


@pytest.mark.slow
def test_the_command_gives_the_promised_figures_at_every_threshold_it_prints(bank, tmp_path):
    """Targets that fade into the noise, among objects with no box that fade likewise."""
    rows = ["image,label,left,top,width,height"]
    for i, contrast in enumerate(np.geomspace(2, 30, 20)):
        frame = scene(seed=i).astype(float)
        frame[10 : 10 + ROWS, 20 : 20 + COLS] += contrast * pattern("alpha")
        frame[70 : 70 + ROWS, 90 : 90 + COLS] += (i % 4 == 1) * contrast / 2 * pattern("beta")
        cv2.imwrite(str(tmp_path / f"{i}.png"), frame.clip(0, 255).astype(np.uint8))
        rows.append(f"{i}.png,alpha,20,10,{COLS},{ROWS}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    replace(bank, threshold=bank.threshold + 1e-5).save(tmp_path / "bank.npz")
    command = "evaluate", tmp_path / "bank.npz", tmp_path / "labels.csv"

    printed = run(*command).stdout
    table = printed[printed.index("\nThresholds") : printed.index("\nLabels")]
    promises = re.findall(r"^ ([\d.]+)(?: \(current\))? +(\d+) +\S+% +(\d+)", table, re.M)
    assert len(promises) >= 3 and table.count("(current)") == 1
    assert f"{re.match(r'At a min_confidence of (.*):', printed)[1]} (current)" in table
    for threshold, found, false_alarms in promises:
        again = evaluate(Detector(bank), read_examples(command[2]), float(threshold)).summary
        assert (again.found, again.false_alarms) == (int(found), int(false_alarms))
