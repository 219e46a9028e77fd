import shutil

import pytest
from playwright.sync_api import expect

from streamdet.daemon import budget
from streamdet.daemon.live import page as routes
from streamdet.daemon.live import shelf, watch
from tests.daemon.conftest import start_daemon  # noqa: F401
from tests.live.browser import chromium
from tests.live.rig import Rig

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@pytest.fixture
def rig(monkeypatch):
    rig = Rig()
    for module in (routes, watch, shelf, budget):
        monkeypatch.setattr(module, "time", rig)
    return rig
