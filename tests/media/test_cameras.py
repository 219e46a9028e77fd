import threading
import time
from contextlib import closing
from functools import partial

import pytest

from streamdet import InputError
from streamdet.media import cameras
from streamdet.media.cameras import Backlog, Capture, network_camera
from tests import scenes
from tests.daemon.harness import DEADLINE_S, RunningDaemon, receive, wait_until
from tests.media.rtsp import PASSWORD, Camera
from tests.offline.commands import started


def finds(result):
    return [(d["label"], round(d["x"] - 0.5), round(d["y"] - 0.5)) for d in result["detections"]]


@pytest.mark.slow
def test_send_forwards_a_camera_to_the_daemon_and_outlives_its_restart(tmp_path, bank_path):
    shown = [scenes.scene([("alpha", 40, 50)])]
    with (
        closing(Camera(tmp_path, lambda _: shown[0])) as camera,
        RunningDaemon(tmp_path, bank_path, workers=1) as daemon,
    ):
        results, start_ns = daemon.subscriber(), time.time_ns()
        with started("send", camera.url, "--bind", daemon.address(), "--rate", 10) as sender:
            seen = receive(results, 3)
            assert all(finds(result) == [("alpha", 55, 61)] for result in seen)
            assert start_ns < seen[0]["captured_ns"] < seen[2]["captured_ns"] < time.time_ns()

            camera.kill()
            shown[0], restart_ns = scenes.scene([("beta", 90, 20)]), time.time_ns()
            camera.start()

            def found_again():
                seen.extend(receive(results, 1))
                return finds(seen[-1]) == [("beta", 105, 31)]

            wait_until(found_again, "a detection after the restart")
            assert seen[-1]["captured_ns"] > restart_ns
            sender.terminate()
            output = "".join(sender.communicate(timeout=DEADLINE_S))
        assert sender.returncode == 0
        assert "connecting again" in output and output.count("receiving frames") >= 2
        assert "s3cret" not in output + daemon.log + repr(seen)


@pytest.mark.slow
def test_a_password_may_be_given_apart_and_a_wrong_one_is_not_tried_again(tmp_path):
    with closing(Camera(tmp_path, lambda _: scenes.scene())) as camera:
        wait_until(lambda: camera.frames_shown, "the camera")
        url = f"rtsp://admin@{camera.host}/yard"
        with closing(network_camera(url, print, PASSWORD)) as captures:
            assert next(captures).pixels().shape == (120, 160, 3)
        with pytest.raises(InputError, match="refuses the user name or password") as caught:
            next(network_camera(url, print, "wr0ng"))
        assert "wr0ng" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://127.0.0.1:1/s3cret@127.0.0.1/yard",
        "rtsp://admin:s3cret#1@127.0.0.1/yard",
        "rtsp://admin:s3cret[@127.0.0.1/yard",
        "http://admin:s3cret@127.0.0.1/yard",
    ],
)
def test_an_unclear_address_is_refused_without_being_shown(url):
    with pytest.raises(InputError, match="a camera's address is") as caught:
        network_camera(url, print)
    assert "s3cret" not in str(caught.value)


def test_a_slow_reader_gets_the_newest_frame():
    reader_is_busy, all_taken = threading.Event(), threading.Event()

    def camera(stop):
        yield Capture(partial(int, 0), 0)
        reader_is_busy.wait(DEADLINE_S)
        yield from (Capture(partial(int, number), number) for number in range(1, 100))
        all_taken.set()
        stop.wait(DEADLINE_S)

    with closing(cameras._newest(camera)) as captures:
        assert next(captures).pixels() == 0
        reader_is_busy.set()
        assert all_taken.wait(DEADLINE_S)
        assert next(captures).pixels() == 99


def test_time_spent_in_a_backlog_counts_as_age_and_a_drifting_clock_does_not():
    slow_decoder, slow_clock = Backlog(), Backlog()
    for number in range(11):
        behind_s = slow_decoder.behind_s(number / 10, 500 + number / 4, waited=number == 0)
        assert slow_clock.behind_s(number / 10, 500 + number / 9, waited=True) == 0
    assert behind_s == pytest.approx(1.5)
