"""The page in real Chromium, on the real daemon."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.daemon.harness import wait_until
from tests.scenes import COLS, ROWS, scene

# Each box's centre and size in the pixels of a 160×120 frame, measured from the screen.
BOXES = """() => [...document.querySelectorAll(".box")].map((box) => {
    const b = box.getBoundingClientRect(), c = document.querySelector(".panel canvas").getBoundingClientRect();
    const scale = 160 / c.width;
    return [(b.x + b.width / 2 - c.x) * scale - 0.5, (b.y + b.height / 2 - c.y) * scale - 0.5,
            b.width * scale, b.height * scale];
})"""  # noqa: E501


def open_page(page, daemon):
    page.goto(daemon.page_url)
    expect(page.get_by_role("status")).to_have_text("waiting for frames")
    assert "token" not in page.url


def show(page, frames, left, top):
    """Send an alpha until the page has its box, and no other, in the right place."""
    wanted = [[left + (COLS - 1) / 2, top + (ROWS - 1) / 2, COLS, ROWS]]

    def shown():
        frames.send(scene([("alpha", left, top)]))
        page.wait_for_timeout(50)
        boxes = page.evaluate(BOXES)
        return len(boxes) == 1 and np.allclose(boxes, wanted, atol=1.5)

    wait_until(shown, f"a box at {wanted}")


def status(page):
    return page.get_by_role("status").inner_text()


def until(page, frames, condition):
    """Go on sending frames until it holds."""

    def met():
        frames.send(scene([("alpha", 20, 30)]))
        page.wait_for_timeout(100)
        return condition()

    wait_until(met)


def test_a_source_that_gives_no_results_does_not_look_live(page, start_daemon):
    daemon = start_daemon()
    frames, note = daemon.publisher(), page.locator(".panel .note")
    open_page(page, daemon)

    def look():
        """The header's text, whether it is green, and whether the picture is bright."""
        return page.evaluate(
            """() => {
                const [status, picture] = document.querySelectorAll("#status, .panel .picture");
                const [red, green] = getComputedStyle(status).color.match(/\\d+/g).map(Number);
                return [status.textContent, green > red, getComputedStyle(picture).opacity == 1];
            }"""
        )

    assert look()[:2] == ["waiting for frames", False]
    until(page, frames, lambda: look() == ["live", True, True])
    expect(page.locator("#banks p")).to_contain_text("on camera: the bank's threshold, 0.")

    daemon.input().update(roi=[500, 500, 50, 50], min_confidence=0.99995)
    assert daemon.reload()
    until(page, frames, lambda: "has been dropped" in note.inner_text())
    assert look() == ["no source is live", False, False]
    expect(page.locator("#banks p")).to_have_text("on camera: min_confidence 0.99995")

    del daemon.input()["roi"]
    assert daemon.reload()
    until(page, frames, lambda: look() == ["live", True, True])
    expect(note).to_contain_text("No frame for")
    assert look() == ["no source is live", False, False]


def test_boxes_move_and_the_page_outlives_a_restart(page, start_daemon):
    daemon, asked = start_daemon([{"tracking": True}]), []
    page.on("request", lambda request: asked.append((request.method, request.url)))
    frames = daemon.publisher()
    open_page(page, daemon)
    waiting = f"No frame has arrived yet. Connecting to {daemon.address()}"
    expect(page.locator(".panel .note")).to_have_text(waiting)
    for step in range(4):
        show(page, frames, 20 + 8 * step, 60 - 5 * step)
    expect(page.locator(".caption")).to_contain_text("alpha #1")
    assert len(set(page.locator("polyline").get_attribute("points").split())) >= 3
    expect(page.locator("#recent b")).to_have_text(["alpha #1"])
    expect(page.locator("#recent img")).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator("#banks")).to_contain_text(re.compile("shapes.*alphabeta"))
    until(page, frames, lambda: re.fullmatch(r"[\d.]+ ms", page.inner_text(".latency")))
    expect(page.locator("path.median")).to_have_attribute("d", re.compile(r"M[\d.]+ [\d.]+"))
    assert all(m == "GET" and url.startswith((daemon.url, "data:")) for m, url in asked)

    assert daemon.stop() == 0
    expect(page.get_by_role("status")).to_contain_text("disconnected")
    start_daemon(
        [daemon.input()], http=daemon.config["http"], env={"XDG_CACHE_HOME": daemon.folder}
    )
    show(page, frames, 110, 15)
    until(page, frames, lambda: status(page) == "live")


def test_names_stay_text_and_drops_show_wide_and_narrow(page, start_daemon, bank_path):
    hostile, long = "<img src=x>", "W" * 250
    daemon = start_daemon([{"name": "<b>&x=#"}], banks={"<i>bank": {"path": bank_path}})
    frames = daemon.publisher()
    open_page(page, daemon)
    for source in (hostile, long):
        frames.send(scene([("beta", 50, 40)]), source=source)
    frames.send(b"no picture", source=hostile, encoding="png")
    expect(page.locator(".panel h2")).to_have_text([hostile, long])
    expect(page.locator(".panel .input").first).to_have_text("on <b>&x=#")
    expect(page.locator("#banks b")).to_have_text("<i>bank")
    expect(page.locator(".box")).to_have_count(2)
    expect(page.locator("#recent .where", has_text=hostile)).to_have_count(1)
    expect(page.locator(".dropped")).to_have_text(["1", "0"])
    expect(page.locator(".losses").first).to_have_text("1 undecodable")
    assert page.locator("img[src]:not([src^='data:image/jpeg'])").count() == 0
    for width in (1600, 900, 320):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        canvas = page.locator("canvas").first.bounding_box()
        assert canvas["width"] > 250
        assert canvas["width"] / canvas["height"] == pytest.approx(160 / 120, abs=0.01)
