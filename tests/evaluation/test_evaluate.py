import csv
import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

from streamdet import InputError
from streamdet.evaluation import gallery
from streamdet.evaluation.mistakes import Cause
from streamdet.evaluation.report import render_report
from streamdet.evaluation.run import evaluate
from streamdet.labels import Box, Example
from tests.evaluation.scripted import MARKUP, MATHS, Scripted, on
from tests.scenes import COLS, ROWS, scene


def run(*arguments, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "streamdet", "evaluate", *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=300)


@pytest.fixture
def labels_path(tmp_path):
    """Three frames, each with an alpha, a beta, a confuser, and an alpha that is not there."""
    rows = [("image", "label", "left", "top", "width", "height")]
    for i in range(3):
        objects = [("alpha", 10 + i, 12), ("beta", 100, 70 + i), (MATHS, 20, 80)]
        cv2.imwrite(str(tmp_path / f"{i}.png"), scene(objects, seed=i))
        rows += [(f"{i}.png", *o, COLS, ROWS) for o in [*objects, ("alpha", 110, 10)]]
    with (tmp_path / "labels.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return tmp_path / "labels.csv"


@pytest.mark.slow
def test_the_command_gives_json_and_a_report(bank_path, labels_path):
    report = labels_path.parent / "new" / "report.html"
    done = run(bank_path, labels_path, "--json", "--report", report)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["frames"], figures["targets"], figures["found"]) == (3, 9, 6)
    assert figures["labels"]["beta"]["recall"] == 1
    assert figures["confusers"] == {MATHS: 3}
    assert figures["peak_error"]["hits"] == 6
    assert report.read_text(encoding="utf-8").count("data:image/jpeg") >= 3
    misses = sorted((m["image"], m["box"]["left"]) for m in figures["mistakes"] if m["miss"])
    assert misses == [(str(labels_path.with_name(f"{i}.png")), 110) for i in range(3)]


@pytest.mark.slow
def test_the_report_is_written_though_nobody_reads_the_output(bank_path, labels_path):
    reading, writing = os.pipe()
    os.close(reading)
    report = labels_path.with_name("report.html")
    done = run(bank_path, labels_path, "--report", report, stdout=writing)
    os.close(writing)
    assert done.returncode == 0 and done.stderr.endswith(f"Wrote {report}\n")
    assert report.read_text(encoding="utf-8").endswith("</html>")


@pytest.mark.slow
def test_the_command_prints_labels_as_typed(bank_path, labels_path):
    done = run(bank_path, labels_path)
    assert "6 of 9 targets found" in done.stdout
    assert f"{MATHS} (confuser)" in done.stdout


@pytest.mark.slow
def test_a_report_cannot_overwrite_the_labels(bank_path, labels_path):
    before = labels_path.read_bytes()
    done = run(bank_path, labels_path, "--report", labels_path)
    assert done.returncode == 2 and "ends in .html" in done.stderr
    assert labels_path.read_bytes() == before


BOXES = (Box(MARKUP, 5, 5, COLS, ROWS), Box(MATHS, 100, 70, COLS, ROWS))
EXAMPLE = Example("<i>frame.png", scene(), BOXES)


def test_recall_is_what_the_daemon_would_find_and_curves_go_lower():
    detector = Scripted([on(BOXES[0], MARKUP, 0.3)], screened_out=[on(BOXES[1], MATHS, 0.9)])
    summary = evaluate(detector, [EXAMPLE]).summary
    assert (summary.recall, summary.average_precision) == (0, 0.5)
    assert evaluate(detector, [EXAMPLE], min_confidence=0.2).summary.recall == 0.5


def test_a_target_in_another_letter_case_is_not_taken_for_a_confuser():
    shouted = Box(MARKUP.upper(), 5, 5, COLS, ROWS, place="test.csv row 7")
    with pytest.raises(InputError, match=r"row 7.*spell it as the bank does"):
        evaluate(Scripted([]), [Example("a.png", scene(), (shouted,))])


def test_the_gallery_keeps_only_the_worst(monkeypatch):
    monkeypatch.setattr(gallery, "MOST", 12)
    detector = Scripted([])

    def examples():
        for i in range(40):
            level = 7 * i % 40 / 100
            detector.served = [on(BOXES[0], MARKUP, level), on(BOXES[1], MARKUP, 0.5 + level)]
            yield Example(f"{i}.png", EXAMPLE.pixels, BOXES[:1])

    evaluation = evaluate(detector, examples())
    assert len(evaluation.mistakes) == 80
    kept = [mistake.detection.confidence for mistake in evaluation.pictures]
    assert kept == pytest.approx([i / 100 for i in (*range(12), *range(89, 77, -1))])


def test_a_report_on_clutter_alone_has_no_recall():
    evaluation = evaluate(Scripted([on(BOXES[0], MARKUP, 0.9)]), [Example("a.png", scene())])
    page = render_report(evaluation, Scripted([]).bank, "bank.npz", "clutter")
    assert evaluation.summary.recall is None
    assert "1 on clutter" in page and "image/svg" not in page


def test_each_miss_and_each_false_alarm_is_in_exactly_one_mistake():
    rng = np.random.default_rng(0)
    names, causes = (MARKUP, MATHS, "stranger"), set()
    for _ in range(40):
        boxes = [Box(names[rng.integers(3)], *rng.uniform(0, 90, 2), COLS, ROWS) for _ in range(5)]
        served = [
            on(boxes[rng.integers(5)], names[rng.integers(2)], rng.random(), rng.normal(0, 9))
            for _ in range(10)
        ]
        figures = evaluate(Scripted(served), [Example("a.png", scene(), tuple(boxes))]).as_map()
        mistakes = json.loads(json.dumps(figures, allow_nan=False))["mistakes"]
        assert sum(m["miss"] for m in mistakes) == figures["targets"] - figures["found"]
        assert sum(m["false_alarm"] for m in mistakes) == figures["false_alarms"]
        taken = sum(m["miss"] and m["cause"] == "wrong_label" for m in mistakes)
        found_as = figures["confusion"]["found_as"]
        assert taken == found_as[MARKUP][MATHS] + found_as[MATHS][MARKUP]
        causes |= {m["cause"] for m in mistakes}
    assert causes == set(Cause)
