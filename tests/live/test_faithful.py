"""The page in real Chromium, on frames, detections and times that the test dictates."""

import itertools
import re
import zipfile

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from streamdet.daemon.http import HttpServer
from streamdet.daemon.live import recent, shelf, watch
from streamdet.labels import read_examples
from tests.daemon.harness import wait_until
from tests.live.rig import found
from tests.scenes import scene

pytestmark = pytest.mark.slow

FRAME = scene(shape=(300, 400))
# As on a board of LEDs: each is nearer to its neighbours than it is wide.
BOARD = [found(50 + 100 * i, 20 + 32 * j, 0.9, 44, 26) for i in range(4) for j in range(9)]
# The corners of each on the screen.
CORNERS = """(nodes) => nodes.map((node) => {
    const r = node.getBoundingClientRect(), turn = parseFloat(node.style.rotate);
    return [[r.x + r.width / 2, r.y + r.height / 2], [node.offsetWidth, node.offsetHeight],
            turn * 180 / Math.PI];
})"""


@pytest.fixture(autouse=True)
def opened(rig, page):
    rig.running = True
    server = HttpServer("127.0.0.1:0", rig.routes)
    server.thread.start()
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("waiting for frames")
    yield
    page.close()
    server.stop()


def hide(page, hidden):
    page.evaluate(
        """(value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def refreshed(page):
    """Wait until the page shows a state from after this call."""
    for _ in range(2):
        with page.expect_response(re.compile("live/state")):
            pass


def test_an_entry_opens_large_and_its_frame_downloads_with_its_labels(rig, page, tmp_path):
    deep, source = FRAME.astype(np.uint16) * 200 + 7, "gate/" + "long name " * 12
    rig.publish(deep, [found(100, 80, 0.9999912), found(300, 200, angle=30)], source, 2**63 + 1)
    entry = page.locator("#recent button").first
    expect(entry).to_contain_text(re.compile(r"0\.99 \d\d:\d\d:\d\d"))
    entry.click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".box")).to_have_count(2)
    expect(page.locator("#close-up")).to_have_js_property("naturalWidth", 640)
    facts = dict(zip(*(dialog.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert (facts["Source"], facts["Frame"]) == (source.strip(), str(2**63 + 1))
    assert facts["Confidence"] == "0.99999120"
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} GMT\S*", facts["Time"])
    canvas, box = (dialog.locator(part).bounding_box() for part in ("canvas", ".chosen"))
    assert canvas["width"] > 700
    centre = (box["x"] + box["width"] / 2 - canvas["x"]) * 400 / canvas["width"] - 0.5
    assert centre == pytest.approx(100, abs=0.5)

    for kind in ("CSV", "COCO"):
        with page.expect_download() as download:
            dialog.get_by_role("link", name=kind).click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / kind)
        (example,) = read_examples(tmp_path / kind)
        assert example.pixels.dtype == np.uint16 and (example.pixels == deep).all()
        assert [(b.x, b.y, b.angle) for b in example.boxes] == [(100, 80, None), (300, 200, 30)]

    page.set_viewport_size({"width": 390, "height": 800})
    assert dialog.evaluate("d => d.scrollWidth <= d.clientWidth && d.offsetWidth <= 390")


def test_a_held_list_keeps_its_entries_and_their_frames_and_takes_keys(rig, page, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_FRAMES", 2)
    rig.publish(FRAME, [found(100, track=1), found(200, track=2)], seq=77)
    names = page.locator("#recent b")
    expect(names).to_have_text(["alpha #1", "alpha #2"])
    page.get_by_role("button", name="Hold").press("Enter")
    refreshed(page)
    for first in range(10, 42, 8):
        rig.publish(FRAME, [found(40 * i, 90, track=first + i) for i in range(8)])
        latest = rig.state()["recent"]
    assert not {1, 2} & {entry["track"] for entry in latest}
    refreshed(page)
    expect(names).to_have_text(["alpha #1", "alpha #2"])

    for key in ("Tab", "Enter", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="alpha #2").locator(".chosen")).to_be_visible()
    expect(page.locator("#facts")).to_contain_text("Frame77")
    page.keyboard.press("Escape")
    expect(page.locator("#recent button").last).to_be_focused()
    page.get_by_role("button", name="Resume").click()
    expect(names).to_have_count(recent.MAX_ENTRIES)


def test_a_source_can_be_enlarged_to_its_own_resolution(rig, page):
    for source in ("a", "b"):
        rig.publish(np.zeros((1236, 1628), np.uint8), source=source)
    canvas = page.locator(".panel canvas").first
    expect(canvas).to_have_js_property("width", 814)
    before = canvas.bounding_box()["width"]
    page.get_by_role("button", name="Enlarge").first.click()
    expect(canvas).to_have_js_property("width", 1628)
    assert canvas.bounding_box()["width"] > 1.8 * before
    page.keyboard.press("Escape")
    expect(page.locator(".panel:visible")).to_have_count(2)


def test_another_tab_wipes_nothing_and_an_old_picture_is_called_old(rig, page):
    rig.publish(FRAME, [found(100)], seq=1)
    expect(page.locator("#recent b")).to_have_count(1)
    expect(page.locator(".frame")).to_contain_text("frame 1")
    hide(page, True)
    expect(page.get_by_role("status")).not_to_have_text("live")
    wait_until(lambda: rig.wait(watch.IDLE_S + 1) or not rig.publisher.watchers)
    for seq in (2, 3):
        rig.wait(20)
        rig.publish(FRAME, seq=seq)
    hide(page, False)
    expect(page.locator(".stale .note")).to_contain_text("This picture is from")
    expect(page.locator("#coverage")).to_contain_text("while no page was in view")
    rig.publish(FRAME, [found(100)], seq=4)
    expect(page.locator(".stale")).to_have_count(0)
    expect(page.locator("#recent .age")).to_have_text(["seen just now"])
    page.locator("#recent button").click()
    expect(page.locator("#facts")).to_contain_text("Frame1")
    expect(page.locator(".chosen")).to_be_visible()


def test_a_slow_source_is_live_until_it_misses_several_frames(rig, page):
    for _ in range(3):
        rig.publish(FRAME)
        expect(page.locator(".panel canvas")).to_be_visible()
        refreshed(page)
        rig.wait(3.5)
    refreshed(page)
    assert page.get_by_role("status").inner_text() == "live"
    assert not page.locator(".panel .note").inner_text()
    rig.wait(60)
    expect(page.locator(".stale .note")).to_contain_text("No frame for")
    rig.publish(FRAME, source="other")
    expect(page.get_by_role("status")).to_have_text("1 of 2 sources live")


@pytest.mark.parametrize("width", [390, 1500])
def test_captions_hide_no_other_box_and_no_other_caption(rig, page, width):
    page.set_viewport_size({"width": width, "height": 1000})
    turned = [found(100, 150, 0.95, 44, 26, angle=80), found(200, 150, 0.95, 44, 26, angle=100)]
    rig.publish(FRAME, turned + [led for led in BOARD if led.y < 260])
    expect(page.locator(".box")).to_have_count(34)
    page.wait_for_function("document.querySelector('.box').offsetWidth")
    boxes, captions = (page.locator(kind).evaluate_all(CORNERS) for kind in (".box", ".caption"))
    assert len(captions) >= (30 if width > 1000 else 4)

    def shared(a, b):
        points = cv2.rotatedRectangleIntersection(a, b)[1]
        return 0 if points is None else cv2.contourArea(cv2.convexHull(points))

    touch = 2 * max(size[0] for _, size, _ in captions)  # lines may touch
    assert all(shared(a, b) < touch for a, b in itertools.combinations(captions, 2))
    for caption in captions:
        hidden = [share for box in boxes if (share := shared(caption, box)) > touch]
        assert len(hidden) <= 1 and sum(hidden) <= boxes[0][1][0] * boxes[0][1][1] / 3


@pytest.mark.parametrize(("angle", "turn"), [(30, -30), (200, -20), (110, -20)])
def test_a_caption_lies_along_its_turned_box_and_reads_upright(rig, page, angle, turn):
    rig.publish(FRAME, [found(200, 150, 0.9, 80, 80, angle=angle)])
    expect(page.locator(".caption")).to_have_text("alpha 0.90")
    (box,), (caption,) = (page.locator(kind).evaluate_all(CORNERS) for kind in (".box", ".caption"))
    assert caption[2] == pytest.approx(turn, abs=0.01)
    up = np.sin(np.radians(turn)), -np.cos(np.radians(turn))
    rise = np.subtract(caption[0], box[0]) @ up
    assert rise == pytest.approx((box[1][1] + caption[1][1]) / 2, abs=1)


def test_each_motionless_object_is_listed_once(rig, page):
    rng = np.random.default_rng(0)
    for _ in range(12):
        jittered = [found(d.x + rng.normal(), d.y, rng.uniform(0.9, 1), 44, 26) for d in BOARD]
        rig.publish(FRAME, sorted(jittered, key=lambda d: -d.confidence))
        entries = rig.state()["recent"]
    assert max(entry["id"] for entry in entries) == len(BOARD) - 1
    assert len({(round(e["x"] / 50), e["y"]) for e in entries}) == recent.MAX_ENTRIES
    refreshed(page)
    chips = page.locator("#recent img").evaluate_all("all => all.map(img => img.src)")
    assert len(set(chips)) == recent.MAX_ENTRIES
