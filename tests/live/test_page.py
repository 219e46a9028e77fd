"""What the routes give, on a clock of the test's own."""

import json
import weakref
from base64 import b64decode

import cv2
import numpy as np
import pytest

from streamdet.daemon.live import page, pictures, recent, shelf, watch
from streamdet.daemon.live.pictures import FRAME_SIDE, jpeg
from streamdet.wire.frames import Frame
from tests.live.rig import found
from tests.scenes import scene


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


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
    rig.now_s += shelf.HOLD_S + 1
    rig.page.tend()
    assert held() is None
    (entry,) = rig.state()["recent"]
    assert rig.get("/live/kept/frame", run="run", frame=entry["frame"]).status == 404


def test_kept_frames_are_bounded_and_belong_to_one_run(rig, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_BYTES", 3 * Frame("cam", 0, scene()).nbytes)
    rig.state()
    for track in range(1, 6):
        rig.publish(scene(), [found(40, track=track)])
        numbers = [entry["frame"] for entry in rig.state()["recent"]]
    replies = [rig.get("/live/kept/download", run="run", frame=number) for number in numbers]
    assert sorted(reply.status for reply in replies) == [200, 200, 200, 404, 404]
    assert replies[0].status == 200
    for query in ({"run": "other", "index": 0}, {"run": "run", "index": 1}, {"run": "run"}):
        assert rig.get("/live/kept/close-up", frame=numbers[0], **query).status == 404


def test_an_object_that_leaves_and_comes_back_is_listed_again(rig):
    rig.state()
    for detections in ([found(40)], [], [found(40)], *[[]] * 8, [found(40)]):
        rig.publish(scene(), detections)
        entries = rig.state()["recent"]
    assert len(entries) == 2


def test_frames_in_hand_with_no_result_are_a_stall(rig):
    rig.publish(scene())
    rig.input.streams["cam"].started.append("a frame that the output has no room for")
    rig.wait(5)
    assert rig.state()["streams"][0]["condition"] == "stalled"


def test_a_frame_comes_once_with_its_own_boxes(rig):
    rig.state()
    rig.publish(scene(), [found(x) for x in range(300)])
    line, picture = rig.frame().body.split(b"\n", 1)
    header = json.loads(line)
    assert [box["x"] for box in header["boxes"]] == list(range(pictures.MAX_BOXES))
    assert (header["found"], header["shape"]) == (300, [120, 160])
    assert np.abs(decoded(picture) - scene().astype(float)).mean() < 8
    assert rig.frame(after=header["number"]).status == rig.frame("unknown").status == 204


def test_drawing_keeps_to_its_share_of_a_core_however_often_it_is_asked(rig, monkeypatch):
    def costly(*_):
        rig.cpu_s += 0.03
        return b"picture"

    monkeypatch.setattr(pictures, "jpeg", costly)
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
    assert picture[64, 64].min() > 240 > 15 > picture[0, 0].max()
    assert picture[64, 22:26].max() > 100  # its box


def test_an_object_that_stays_keeps_one_entry_and_the_list_is_bounded(rig):
    rig.state()
    for step in range(5):
        places = (20 + step, 30, None), (30 + step, 30, None), (30 * step, 90, 7)
        rig.publish(scene(), [found(x, y, 0.9 + step / 100, track=t) for x, y, t in places])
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
