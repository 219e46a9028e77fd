"""`send`, `record` and `listen` against plain sockets."""

import signal

import cv2
import numpy as np
import pytest

from streamdet.client import FramePublisher, MessageSubscriber
from streamdet.offline import playback
from streamdet.offline.reading import Faults, Recorded
from streamdet.recording import Message, read_recording
from streamdet.wire.native import decode_frame, encode_frame
from streamdet.wire.results import build_result, encode_result
from tests import scenes
from tests.offline.commands import DEADLINE_S, results, run, started

ANY_PORT = "tcp://127.0.0.1:*"


@pytest.mark.slow
def test_send_goes_on_past_a_bad_file(tmp_path):
    for i in (0, 2):
        cv2.imwrite(str(tmp_path / f"{i}.png"), scenes.scene(seed=i).astype(np.uint16) * 200)
    (tmp_path / "1.png").write_text("no picture")
    with (
        MessageSubscriber(ANY_PORT, bind=True) as messages,
        started("send", tmp_path, "--connect", messages.address, "--source", "gate") as process,
    ):
        frames = [decode_frame(messages.receive_parts(DEADLINE_S)) for _ in range(2)]
        assert process.wait(DEADLINE_S) == 2
        assert "1.png: not a readable picture" in process.stderr.read()
    assert [(frame.source, frame.seq) for frame in frames] == [("gate", 0), ("gate", 1)]
    assert frames[1].meta == {"file": str(tmp_path / "2.png"), "frame": 0}
    np.testing.assert_array_equal(frames[1].payload, scenes.scene(seed=2).astype(int) * 200)


@pytest.mark.slow
def test_send_names_a_missing_file_without_waiting_for_a_reader(tmp_path):
    done = run("send", tmp_path / "absent.png", "--bind", ANY_PORT, "--loop")
    assert done.returncode == 2 and "absent.png: no such file" in done.stderr


@pytest.mark.slow
def test_record_then_send_gives_back_the_same_bytes(tmp_path):
    path = tmp_path / "gate.sdrec"
    sent = [[bytes(part) for part in encode_frame(scenes.scene(), "gate", seq)] for seq in (0, 3)]
    sent.append([b"any", b"", b"other", b"format"])
    with (
        FramePublisher(ANY_PORT) as frames,
        started("record", path, "--connect", frames.address, "--count", 3) as process,
    ):
        assert frames.wait_for_peer(DEADLINE_S)
        for parts in sent:
            frames.send_parts(parts)
        assert process.wait(DEADLINE_S) == 0
        assert "2 frames never arrived" in process.stderr.read()
    assert [message.parts for message in read_recording(path)] == sent
    with (
        MessageSubscriber(ANY_PORT, bind=True, socket="pull") as messages,
        started("send", path, "--connect", messages.address, "--push", "--loop") as process,
    ):
        assert [messages.receive_parts(DEADLINE_S) for _ in range(6)] == sent * 2
        process.terminate()
        assert process.wait(DEADLINE_S) == 0


@pytest.mark.parametrize(("rate_hz", "times"), [(None, [0, 0.5, 2.5]), (4, [0, 0.25, 0.5])])
def test_a_recording_plays_at_its_own_pace_or_the_given_rate(monkeypatch, rate_hz, times):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(playback, "time", clock := Clock())
    offsets_ms = (7000, 7500, 9500)
    items = [Recorded(None, i, Message(ms * 10**6, [b""])) for i, ms in enumerate(offsets_ms)]
    with FramePublisher(ANY_PORT) as frames:
        assert [clock.now for _ in playback.play(items, frames, rate_hz, Faults())] == times


@pytest.mark.slow
def test_listen_prints_results_counts_losses_and_ends_on_ctrl_c():
    sent = [build_result([], source="gate", seq=n, banks={}, result_seq=n) for n in (0, 3)]
    with (
        FramePublisher(ANY_PORT) as output,
        started("listen", "--connect", output.address) as process,
    ):
        assert output.wait_for_peer(DEADLINE_S)
        for result in sent:
            output.send_parts(encode_result(result))
        assert results(process.stdout.readline() + process.stdout.readline()) == sent
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_S) == 0
        assert "2 results were lost" in process.stderr.read()
