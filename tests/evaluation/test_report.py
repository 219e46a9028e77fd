"""The report in real Chromium."""

import base64
from pathlib import Path

import cv2
import numpy as np
import pytest

from streamdet.evaluation import gallery
from streamdet.evaluation.report import render_report
from streamdet.evaluation.run import evaluate
from streamdet.labels import Box, Example
from tests.evaluation.scripted import MARKUP, MATHS, Scripted, box, on
from tests.live.conftest import browser, page  # noqa: F401
from tests.scenes import COLS, ROWS, scene

pytestmark = pytest.mark.slow

LABELS = ("BRDM_2", "T72")
FIRST, SECOND = box("BRDM_2", 40, 40), box("T72", 100, 70)
GREY = np.full((120, 160), 90, np.uint8)


@pytest.fixture
def report(page, tmp_path):  # noqa: F811
    def show(served, boxes=(), *, labels=LABELS, examples=None, width=1200, **more):
        detector = Scripted(served, labels=labels)
        examples = examples or [Example("<i>frame.png", GREY, tuple(boxes), **more)]
        html = render_report(evaluate(detector, examples), detector.bank, "<u>.npz", "labels.csv")
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    return show


def captions(shown):
    return [text.split("\n")[0] for text in shown.locator(".mistake").all_inner_texts()]


def cautions(shown):
    return " ".join(shown.locator(".caution").all_inner_texts())


def table(shown, title):
    rows = shown.get_by_role("region", name=title).locator("tr").all()
    return [row.locator("th, td").all_inner_texts() for row in rows]


def test_it_is_self_contained_and_shows_labels_as_typed(report, page):  # noqa: F811
    requests, boxes = [], [box(MARKUP), box(MATHS, 100, 70)]
    page.on("request", lambda request: requests.append(request.url))
    report([on(one, MATHS, 0.9) for one in boxes], boxes, labels=(MARKUP, MATHS), width=360)
    assert [row[0] for row in table(page, "Labels")[1:]] == [MARKUP, MATHS]
    assert captions(page) == [f"{MARKUP}: taken for {MATHS}, at 0.900"]
    assert page.locator("b, i, u").count() == 0
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_each_threshold_has_its_own_figures_and_the_current_one_is_among_them(report):
    served = [on(FIRST, "BRDM_2", 0.980139), on(FIRST, "T72", 0.980132), on(SECOND, "T72", 0.3)]
    assert table(report(served, [FIRST, SECOND]), "Thresholds") == [
        ["min_confidence", "Found", "Recall", "False alarms", "A frame"],
        ["0.980139", "1", "50.0%", "0", "0"],
        ["0.5 (current)", "1", "50.0%", "1", "1"],
        ["0.3", "2", "100.0%", "1", "1"],
    ]


def test_every_mistake_is_listed_with_its_full_path(report, monkeypatch):
    monkeypatch.setattr(gallery, "MOST", 20)
    examples = [Example(f"a/b/c/{i}.png", GREY, (FIRST,)) for i in range(25)]
    shown = report([on(SECOND, "T72", 0.9)], examples=examples)
    paths = [str(Path(example.name).absolute()) for example in examples]
    for section in (shown.locator("#misses"), shown.locator("#false-alarms")):
        assert [t.split(" at ")[0] for t in section.locator(".path").all_inner_texts()] == paths
        assert section.locator("img").count() == 20


def test_captions_agree_with_the_matrix_and_a_miss_means_one_thing(report):
    shown = report([on(FIRST, "T72", 0.01), on(SECOND, "T72", 0.2)], [FIRST, SECOND])
    assert captions(shown) == ["BRDM_2: not found", "T72: too faint, at 0.200"]
    assert table(shown, "Confusion")[1:3] == [["BRDM_2", "0", "0", "1"], ["T72", "0", "0", "1"]]
    assert shown.get_by_text("Misses", exact=True).count() == 1


def test_a_detection_just_off_its_box_is_one_mistake_with_all_in_view_drawn(report):
    above, region = box("T72", 40, 14), Box("", 34, 68, 20, 10)
    served = [on(FIRST, "BRDM_2", 0.9, dx=12), on(above, "T72", 0.8, dx=-6)]
    shown = report(served, [FIRST, above], ignored=(region,))
    assert captions(shown) == ["BRDM_2: a detection of BRDM_2 at 0.900 is 12 px off its centre"]
    assert "1 shown above" in shown.locator("#false-alarms").inner_text()
    data = base64.b64decode(shown.locator("figure img").get_attribute("src").split(",")[1])
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    zoom, middle = gallery.SIDE / (2 * COLS), gallery.SIDE // 2
    for x, y, colour in (
        (-COLS / 2, 0, gallery.BOX),
        (12 + COLS / 2, 0, gallery.DETECTION),
        (COLS / 2, -26, gallery.BOX),
        (-6 - COLS / 2, -26, gallery.DETECTION),
        (-22, 21, gallery.IGNORED),
    ):
        row, col = round(middle + zoom * y), round(middle + zoom * x)
        strip = picture[row, col - 3 : col + 4].astype(int)
        assert (np.ptp(strip, axis=1).max() > 30) and (
            strip[np.ptp(strip, axis=1).argmax()].argmax() == np.argmax(colour)
        ), (x, y)


def test_a_label_spelled_otherwise_is_named_with_its_place(report):
    slip = box("BRDM2", place="test.csv row 7")
    said = cautions(report([on(slip, "BRDM_2", 0.9)], [slip, FIRST, box("T62", 100)]))
    assert "'BRDM2' (test.csv row 7)" in said and "If that is its 'BRDM_2'" in said
    assert "does not know: T62." in said


def test_labels_with_no_objects_say_so_and_give_no_dashes(report):
    shown = report([])
    assert "hold no objects" in cautions(shown)
    assert "–" not in shown.locator("body").inner_text()


@pytest.mark.parametrize(
    ("served", "boxes", "hint"),
    [
        ([], [box("ship")], "Is this the right bank? It knows BRDM_2, T72"),
        ([on(box("a"), "T72", 0.9)], [box("a"), box("b", 50), box("c", 99)], "the right bank?"),
        ([on(box("tank"), "T72", 0.9)], [box("tank")], "If that is its 'T72'"),
        ([], [FIRST], "Check that this is the right bank"),
        (
            [],
            [Box("T72", 5, 5, 2 * COLS, 2 * ROWS)],
            "2 times the size. Resize the pictures by 0.5",
        ),
        ([], [Box("T72", 5, 5, COLS / 2, ROWS / 2)], "Resize the pictures by 2"),
        ([on(FIRST, "T72", 0.9)], [FIRST], "the same names"),
        ([on(FIRST, "BRDM_2", 0.9, dx=15)], [FIRST], "a corner and not the centre"),
        ([on(FIRST, "BRDM_2", 0.3)], [FIRST], "Lower min_confidence"),
    ],
)
def test_no_recall_comes_with_a_hint(report, served, boxes, hint):
    assert hint in cautions(report(served, boxes))


def test_a_perfect_score_on_few_targets_carries_a_caution(report):
    served, example = [on(SECOND, "T72", 0.9)], Example("a.png", scene(), (SECOND,))
    shown = report(served, examples=[example] * 2)
    assert "100.0% of 2 targets means a true recall of 34–100%" in cautions(shown)
    assert table(shown, "Labels")[2][3:5] == ["100.0%", "34–100%"]
    assert not cautions(report(served, examples=[example] * 50))


@pytest.mark.parametrize("count", [10, 40])
def test_print_cuts_off_no_column(report, count):
    labels = tuple(f"a_long_class_name_{i}" for i in range(count))
    shown = report([], [box(labels[0])], labels=labels, width=680)  # A4 within its margins
    shown.emulate_media(media="print")
    rights = shown.locator("th, td").evaluate_all(
        "c => c.map(e => e.getBoundingClientRect().right)"
    )
    assert max(rights) <= 680
    columns = shown.locator(".matrix thead th:not(:first-child)").all_inner_texts()
    assert columns == [*labels, "(nothing)"]
    assert shown.locator(".hint:visible").count() == 0


@pytest.mark.parametrize("width", [390, 1200])
def test_a_table_says_that_it_scrolls_exactly_when_it_does(report, width):
    shown = report([], [FIRST], labels=(*LABELS, *"abcdefghijkl"), width=width)
    shown.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    regions = shown.locator(".scroll").all()
    scrolls = [region.evaluate("e => e.scrollWidth > e.clientWidth") for region in regions]
    assert [region.locator(".hint").is_visible() for region in regions] == scrolls
    assert any(scrolls) == (width == 390) and not all(scrolls)
