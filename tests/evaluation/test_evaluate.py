import csv
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import cv2
import pytest

from streamdet import Detection, InputError
from streamdet.evaluation.report import render_report
from streamdet.evaluation.run import evaluate
from streamdet.labels import Box, Example
from tests.scenes import COLS, ROWS, scene

MARKUP, MATHS = '<b>&"', r"$\frac$ [/red] :car: 戦車"


def run(*arguments):
    command = [sys.executable, "-m", "streamdet", "evaluate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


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


class Scripted:
    """Reports `served` in service, and sees `screened_out` too when thresholds are ignored."""

    bank = SimpleNamespace(
        labels=(MARKUP, MATHS),
        threshold=0.5,
        false_alarms=0.05,
        frame_shape=(512, 640),
        content_hash="0123",
    )

    def __init__(self, served, screened_out=()):
        self.served, self.screened_out = served, screened_out

    def detect(self, frame, best=None, min_confidence=None):
        if best:
            return [*self.served, *self.screened_out]
        return [d for d in self.served if d.confidence >= min_confidence]


def on(box, label, confidence):
    return Detection(label, box.x, box.y, COLS, ROWS, confidence, 0.5)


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


def test_the_gallery_keeps_only_the_worst():
    detector = Scripted([])

    def examples():
        for i in range(40):
            level = 7 * i % 40 / 100
            detector.served = [on(BOXES[0], MARKUP, level), on(BOXES[1], MARKUP, 0.5 + level)]
            yield Example(f"{i}.png", EXAMPLE.pixels, BOXES[:1])

    gallery = evaluate(detector, examples()).gallery
    kept = [m.match.detection.confidence for m in gallery.misses + gallery.false_alarms]
    assert kept == pytest.approx([i / 100 for i in (*range(12), *range(89, 77, -1))])


def test_a_report_on_clutter_alone_has_no_recall():
    evaluation = evaluate(Scripted([on(BOXES[0], MARKUP, 0.9)]), [Example("a.png", scene())])
    page = render_report(evaluation, Scripted.bank, "bank.npz", "clutter")
    assert evaluation.summary.recall is None
    assert "1 on clutter" in page and "image/svg" not in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
@pytest.mark.slow
def test_the_report_in_a_browser_is_self_contained_and_shows_labels_as_typed(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    detector = Scripted([on(BOXES[0], MATHS, 0.9), on(BOXES[1], MATHS, 0.8)])
    path = tmp_path / "report.html"
    html = render_report(evaluate(detector, [EXAMPLE]), detector.bank, "<u>.npz", "labels.csv")
    path.write_text(html, encoding="utf-8")
    with playwright.sync_playwright() as session:
        browser = session.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.locator("tbody th").all_inner_texts()[:2] == [MARKUP, MATHS]
        assert f"{MARKUP}: taken for {MATHS}" in page.locator("figcaption").first.inner_text()
        assert page.locator("b, i, u").count() == 0
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
