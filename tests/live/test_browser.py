"""The page in real Chromium, on the real daemon."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.daemon.harness import wait_until
from tests.scenes import COLS, ROWS, scene

expect.set_options(timeout=60_000)

# Each box's centre and size in the pixels of a 160×120 frame, measured from the screen.
BOXES = """() => [...document.querySelectorAll(".box")].map((box) => {
    const b = box.getBoundingClientRect(), c = document.querySelector("canvas").getBoundingClientRect();
    const scale = 160 / c.width;
    return [(b.x + b.width / 2 - c.x) * scale - 0.5, (b.y + b.height / 2 - c.y) * scale - 0.5,
            b.width * scale, b.height * scale];
})"""  # noqa: E501


def open_page(page, daemon):
    page.goto(daemon.page_url)
    expect(page.get_by_role("status")).to_have_text("live")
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


def test_boxes_move_and_the_page_outlives_a_restart(page, start_daemon):
    daemon, asked = start_daemon([{"tracking": True}]), []
    page.on("request", lambda request: asked.append((request.method, request.url)))
    frames = daemon.publisher()
    open_page(page, daemon)
    expect(page.locator(".note")).to_have_text("No frame has arrived yet.")
    for step in range(4):
        show(page, frames, 20 + 8 * step, 60 - 5 * step)
    expect(page.locator(".box")).to_contain_text("alpha #1")
    assert len(set(page.locator("polyline").get_attribute("points").split())) >= 3
    expect(page.locator("#recent b")).to_have_text(["alpha #1"])
    expect(page.locator("#recent img")).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator("#banks")).to_contain_text(re.compile("shapes.*alphabeta"))
    expect(page.locator(".latency")).to_have_text(re.compile(r"[\d.]+ ms"))
    expect(page.locator("path.median")).to_have_attribute("d", re.compile(r"M[\d.]+ [\d.]+"))
    assert all(m == "GET" and url.startswith((daemon.url, "data:")) for m, url in asked)

    assert daemon.stop() == 0
    expect(page.get_by_role("status")).to_contain_text("disconnected")
    start_daemon(
        [daemon.input()], http=daemon.config["http"], env={"XDG_CACHE_HOME": daemon.folder}
    )
    show(page, frames, 110, 15)
    expect(page.get_by_role("status")).to_have_text("live")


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
    assert page.locator("img:not([src^='data:image/jpeg'])").count() == 0
    for width in (1600, 900, 320):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        canvas = page.locator("canvas").first.bounding_box()
        assert canvas["width"] > 250
        assert canvas["width"] / canvas["height"] == pytest.approx(160 / 120, abs=0.01)
