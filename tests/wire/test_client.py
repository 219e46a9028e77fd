import time
from types import SimpleNamespace

import numpy as np
import pytest

from streamdet import InputError, outbox
from streamdet.client import FramePublisher, MessageSubscriber, ResultSubscriber
from streamdet.wire.native import decode_frame
from streamdet.wire.results import build_result, encode_result
from tests.daemon.harness import DEADLINE_S, wait_until
from tests.wire.junk import pixels_of

ANY_PORT = "tcp://127.0.0.1:*"


def test_a_publisher_knows_whether_anyone_reads_and_numbers_each_source():
    with FramePublisher(ANY_PORT, source="a") as frames:
        assert not frames.wait_for_peer(0)
        with MessageSubscriber(frames.address) as reader:
            assert frames.wait_for_peer(DEADLINE_S)
            pixels = np.zeros((200, 400), np.uint8)
            for source in (None, "b", None):
                pixels += 1  # the same buffer, changed while earlier frames may be unsent
                frames.send(pixels, source=source)
            got = [decode_frame(reader.receive_parts(DEADLINE_S)) for _ in range(3)]
        wait_until(lambda: not frames.wait_for_peer(0), "the reader to be missed")
    assert [(f.source, f.seq, pixels_of(f).max()) for f in got] == [
        ("a", 0, 1),
        ("b", 0, 2),
        ("a", 1, 3),
    ]


def test_a_subscriber_keeps_to_its_sources_and_counts_its_losses():
    sent = [("gate", "x", 4), ("gate/north", "x", 0), ("gate", "x", 7), ("gate", "restarted", 20)]
    with (
        FramePublisher(ANY_PORT) as daemon,
        ResultSubscriber(daemon.address, sources=["gate"]) as results,
    ):
        assert daemon.wait_for_peer(DEADLINE_S)
        for source, run_id, n in sent:
            result = build_result([], source=source, seq=n, banks={}, run_id=run_id, result_seq=n)
            daemon.send_parts(encode_result(result))
        assert [results.receive(DEADLINE_S)["seq"] for _ in range(3)] == [4, 7, 20]
        assert (results.lost, results.receive(0)) == (2, None)


def test_a_bad_address_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot connect to localhost:5555"):
        ResultSubscriber("localhost:5555")
    (tmp_path / "f").write_text("precious")
    with pytest.raises(InputError, match="cannot bind"):
        FramePublisher(f"ipc://{tmp_path}/f")
    assert (tmp_path / "f").read_text() == "precious"


def test_a_publisher_keeps_few_frames_for_a_reader_that_pauses(monkeypatch):
    clock = SimpleNamespace(sleep=time.sleep)
    pixels = np.zeros((1000, 1000), np.uint8)
    with FramePublisher(ANY_PORT) as frames, MessageSubscriber(frames.address, backlog=1) as reader:
        assert frames.wait_for_peer(DEADLINE_S)
        monkeypatch.setattr(outbox, "time", clock)
        for seq in range(270):  # nine seconds of a camera
            clock.monotonic = lambda seq=seq: seq / 30
            frames.send(pixels)
        old = 0
        while reader.receive_parts(0.3):
            old += 1
        assert 0 < old < 60  # the kernel holds some too
        wait_until(lambda: frames.send(pixels) and reader.receive_parts(0.1), "fresh frames")


def test_a_publisher_passes_a_burst_on_whole(monkeypatch):
    monkeypatch.setattr(outbox, "PATIENCE_S", DEADLINE_S)
    with FramePublisher(ANY_PORT) as frames, MessageSubscriber(frames.address, backlog=1) as reader:
        assert frames.wait_for_peer(DEADLINE_S)
        sent = [frames.send(np.zeros((200, 400), np.uint8)) for _ in range(200)]
        assert [decode_frame(reader.receive_parts(DEADLINE_S)).seq for _ in sent] == sent
