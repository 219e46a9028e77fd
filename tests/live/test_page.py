"""What the routes give, on a clock of the test's own."""

import json
import weakref
from base64 import b64decode
from email.message import Message
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from streamdet.daemon.http import Request
from streamdet.daemon.live import page, recent, watch
from streamdet.daemon.live.pictures import FRAME_SIDE, chip, jpeg
from streamdet.daemon.metrics import Status
from streamdet.daemon.streams import Stream, Topic, Totals
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.wire.frames import Frame
from streamdet.wire.results import build_result
from tests.scenes import scene


class Rig:
    """A LivePage with stand-ins for the daemon around it, and for the `time` module."""

    def __init__(self):
        self.now_s, self.cpu_s = 1000.0, 0.0
        self.input = SimpleNamespace(name="in", streams={}, totals=Totals())
        self.input.setup = SimpleNamespace(settings=SearchSettings({}))
        self.input.unnamed = Stream(self.input, "", Topic())
        self.publisher = SimpleNamespace(run_id="run", watchers=())
        receiver = SimpleNamespace(inputs={"in": self.input})
        self.page = page.LivePage(Status(), receiver, self.publisher)
        self.routes = self.page.routes(None)

    def monotonic(self):
        return self.now_s

    time = monotonic

    def thread_time(self):
        return self.cpu_s

    def publish(self, pixels, detections=(), source="cam"):
        self.input.streams.setdefault(source, Stream(self.input, source, Topic()))
        result = build_result(detections, source=source, seq=0, banks={}, input="in")
        for watcher in self.publisher.watchers:
            watcher(result, Frame(source, 0, pixels), self.input.setup.settings)

    def state(self):
        self.now_s += 0.5
        return json.loads(self.routes["/live/state"](Request("", {}, Message())).body)

    def frame(self, source="cam", after=0):
        query = {"input": "in", "source": source, "after": str(after)}
        return self.routes["/live/frame"](Request("", query, Message()))


@pytest.fixture
def rig(monkeypatch):
    rig = Rig()
    monkeypatch.setattr(page, "time", rig)
    monkeypatch.setattr(watch, "time", rig)
    return rig


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def found(x, y=30, **more):
    return Detection("alpha", x, y, 20, 10, 0.9, 0.9, **more)


def test_nothing_runs_and_nothing_is_held_while_nobody_watches(rig):
    rig.page.tend()
    assert rig.publisher.watchers == ()
    rig.state()
    pixels = scene()
    held = weakref.ref(pixels)
    rig.publish(pixels, [found(40)])
    del pixels
    assert len(rig.state()["recent"]) == len(rig.publisher.watchers) == 1
    assert held() is not None
    rig.now_s += watch.IDLE_S + 1
    rig.page.tend()
    assert rig.publisher.watchers == ()
    assert held() is None
    assert rig.state()["recent"] == []


def test_a_frame_comes_once_with_its_own_boxes(rig):
    rig.state()
    rig.publish(scene(), [found(x) for x in range(300)])
    line, picture = rig.frame().body.split(b"\n", 1)
    header = json.loads(line)
    assert [box["x"] for box in header["boxes"]] == list(range(page.MAX_BOXES))
    assert (header["found"], header["shape"]) == (300, [120, 160])
    assert np.abs(decoded(picture) - scene().astype(float)).mean() < 8
    assert rig.frame(after=header["number"]).status == rig.frame("unknown").status == 204


def test_drawing_keeps_to_its_share_of_a_core_however_often_it_is_asked(rig, monkeypatch):
    def costly(*_):
        rig.cpu_s += 0.03
        return b"picture"

    monkeypatch.setattr(page, "jpeg", costly)
    rig.state()
    pixels = scene()
    for step in range(3000):
        rig.now_s += 0.01
        rig.publish(pixels, source=f"cam{step % 7}")
        rig.frame(f"cam{step % 7}")
    assert rig.cpu_s / 30 == pytest.approx(page.CPU_SHARE, rel=0.1)


def test_past_the_memory_limit_only_frames_on_a_screen_are_held(rig, monkeypatch):
    monkeypatch.setattr(watch, "MAX_HELD_BYTES", 1000)
    rig.state()
    rig.publish(scene())
    assert rig.frame().status == 204
    rig.publish(scene())
    assert rig.frame().status == 200


def test_a_detection_between_two_looks_gets_its_chip(rig):
    rig.state()
    lit = np.zeros((60, 200), np.uint8)
    lit[25:36, 140:161] = 255
    rig.publish(lit, [found(150)])
    rig.publish(np.zeros_like(lit))
    (entry,) = rig.state()["recent"]
    picture = decoded(b64decode(entry["chip"]))
    assert picture[len(picture) // 2, len(picture) // 2] > 240 > 15 > picture[0, 0]


def test_an_object_that_stays_keeps_one_entry_and_the_list_is_bounded(rig):
    rig.state()
    for step in range(5):
        rig.publish(scene(), [found(20 + step), found(30 + step), found(30 * step, 90, track=7)])
        entries = rig.state()["recent"]
    assert sorted(entry["x"] for entry in entries) == [24, 34, 120]
    rig.publish(scene(), [found(100, track=1)], source="quiet")
    for track in range(100, 140):
        rig.publish(scene(), [found(100, track=track)])
        entries = rig.state()["recent"]
    assert [entry["track"] for entry in entries] == [*range(139, 140 - recent.MAX_ENTRIES, -1), 1]


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "int32", "float32"])
def test_a_narrow_band_of_deep_pixels_fills_the_grey_range(dtype):
    pixels = np.tile(np.arange(7000, 7200), (50, 1)).astype(dtype)
    pixels[10:14] = 65535
    picture = decoded(jpeg(pixels, invalid_value=65535))
    assert np.abs(picture[30] - np.linspace(0, 255, 200)).max() < 6


@pytest.mark.parametrize("shape", [(1, 1), (3, 70_000), (1500, 1281, 3), (5000, 300)])
def test_any_size_of_frame_gives_a_picture_of_bounded_size(shape):
    picture = decoded(jpeg(np.zeros(shape, np.uint8), None))
    assert min(max(shape[:2]), FRAME_SIDE / 2) <= max(picture.shape[:2]) <= FRAME_SIDE
    assert picture.ndim == len(shape)


@pytest.mark.parametrize("x", [-100, 0, 159, 400])
def test_a_chip_past_the_border_is_never_empty(x):
    assert chip(scene(), {"x": x, "y": x, "width": 20, "height": 10, "angle": 45}).size
