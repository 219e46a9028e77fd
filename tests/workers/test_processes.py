"""Workers as processes give the threads' results, are replaced, and end with their parent."""

from dataclasses import replace

import cv2
import numpy as np
import psutil
import pytest

from streamdet.config.loading import parse_config
from streamdet.errors import InputError
from streamdet.processing.processor import FrameProcessor
from streamdet.processing.settings import SearchSettings
from streamdet.wire.frames import BadFrame, Frame
from streamdet.workers.child import Child
from streamdet.workers.messages import store_settings
from streamdet.workers.protocol import WorkerLost
from tests.daemon.harness import RunningDaemon, receive, wait_until
from tests.offline import commands
from tests.workers.sameness import FRAME, assert_same, detect, reload_under_traffic

pytestmark = pytest.mark.slow
LOSSLESS = [{"socket": "pull", "overload": "block"}]


@pytest.fixture
def daemon(tmp_path, bank_path):
    options = {"processes": True, "output": {"socket": "push"}}
    with RunningDaemon(tmp_path, bank_path, LOSSLESS, **options) as daemon:
        yield daemon


def child_of(daemon):
    (child,) = psutil.Process(daemon.process.pid).children()
    return child


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_answers_as_a_thread_does_and_outlives_what_it_refuses(bank):
    settings = SearchSettings({"shapes": bank}, roi=(4, 4, 150, 110))
    stored = store_settings(settings, {bank.content_hash: bank})
    png, child = cv2.imencode(".png", FRAME)[1].tobytes(), Child()
    try:
        child.load([stored])
        with pytest.raises(InputError, match="cannot load"):
            child.load([replace(stored, packed=b"junk")])
        with pytest.raises(BadFrame) as refusal:
            child.process(stored.key, Frame("", 0, png[:200]))
        assert refusal.value.reason == "undecodable"
        for payload in (FRAME, np.tile(FRAME, (12, 9)).astype(">f4").T.copy().T, png):
            frame = Frame("", 0, payload)
            expected = FrameProcessor(settings).process(frame).detections
            assert child.process(stored.key, frame).detections == expected != []
    finally:
        child.kill()
    with pytest.raises(WorkerLost, match="Killed"):
        child.process(stored.key, frame)


def test_reloads_under_traffic_drop_nothing_and_mix_no_banks(daemon, bank_path, other_bank_path):
    reload_under_traffic(daemon, (other_bank_path, bank_path) * 2)
    assert 0 < daemon.metric("stage_duration_seconds_count", stage="transit") < 404
    daemon.config["processes"] = False
    assert not daemon.reload()
    assert "processes needs a restart" in daemon.log


def test_a_killed_child_costs_no_frame_under_block_and_is_replaced(daemon):
    frames, results = daemon.publisher(), daemon.subscriber()

    def burst(earlier=()):
        """Returns how many frames the children have searched."""
        sent = [*earlier, *(frames.send(FRAME) for _ in range(50))]
        assert [result["seq"] for result in receive(results, len(sent))] == sent
        return daemon.metric("stage_duration_seconds_count", stage="transit")

    (busy := child_of(daemon)).suspend()
    held = []
    while daemon.metric("frames_in_flight") < 8:  # until the stream waits for the child's frame
        held += [frames.send(FRAME) for _ in range(10)]
        assert len(held) < 1000
    busy.kill()
    before = burst(held)
    daemon.wait_for(lambda: burst() > before, "a second child")
    assert "a worker's process ended (Killed); starting another" in daemon.log

    (idle := child_of(daemon)).kill()
    wait_until(lambda: has_ended(idle))
    before = burst()
    daemon.wait_for(lambda: burst() > before, "a third child")
    assert not daemon.metric("frames_dropped_total")


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_a_child_ends_with_the_daemon_and_not_before(daemon, how):
    frames, results, child = daemon.publisher(), daemon.subscriber(), child_of(daemon)
    child.terminate()
    sent = [frames.send(FRAME) for _ in range(50)]
    assert [result["seq"] for result in receive(results, 50)] == sent
    assert not has_ended(child)
    getattr(daemon.process, how)()
    assert daemon.process.wait() == (0 if how == "terminate" else -9)
    wait_until(lambda: has_ended(child))
    assert "starting another" not in daemon.log


def test_detect_gives_the_same_results(bank_path, tmp_path):
    np.save(tmp_path / "frames.npy", [np.roll(FRAME, shift, 1) for shift in range(20)])
    arguments = bank_path, tmp_path / "frames.npy", "--workers", 2
    assert_same(detect(*arguments, "--processes"), detect(*arguments))
    assert "either" in commands.run("detect", *arguments, "--processes", "--ray", "auto").stderr


def test_a_config_cannot_have_both_processes_and_a_cluster(bank_path):
    inputs = [{"name": "camera", "connect": "tcp://127.0.0.1:5555"}]
    table = {"banks": {"shapes": {"path": str(bank_path)}}, "inputs": inputs, "processes": True}
    assert parse_config(table).processes
    with pytest.raises(InputError, match="processes: cannot go with"):
        parse_config(table | {"cluster": {}})
