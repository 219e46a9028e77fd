"""What goes wrong around the daemon, and mends without help."""

import sys

import numpy as np
import pytest
import zmq

from streamdet.client import FramePublisher
from tests.daemon.cable import Cable
from tests.daemon.harness import (
    DEADLINE_S,
    RunningDaemon,
    free_address,
    free_port,
    receive,
)
from tests.scenes import scene

pytestmark = pytest.mark.slow

FRAME = scene([("alpha", 8, 6)], shape=(40, 56))


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, bank_path):
    inputs = [
        {"name": "restarting"},
        {"name": "connected"},
        {"name": "bound", "bind": free_address()},
        {"name": "cut", "keepalive_s": 1},
        {"name": "busy", "socket": "pull"},
    ]
    folder = tmp_path_factory.mktemp("recovery")
    with RunningDaemon(folder, bank_path, inputs, limits={"max_frame_bytes": 100_000}) as running:
        yield running


def send_until_answered(daemon, frames, results):
    def answered():
        frames.send(FRAME)
        return results.receive(0.1)

    return daemon.wait_for(answered, "a result")


def test_a_restarted_sender(daemon):
    results = daemon.subscriber(sources=["again"])
    for _ in range(2):
        with daemon.publisher("restarting", source="again") as frames:
            for _ in range(3):
                frames.send(FRAME)
            assert [result["seq"] for result in receive(results, 3)] == [0, 1, 2]
    assert daemon.metric("sender_restarts_total", input="restarting") == 1
    assert daemon.metric("frames_missing_total", input="restarting") == 0
    assert daemon.metric("input_link_resets_total", input="restarting") == results.lost == 0


@pytest.mark.parametrize("input", ["connected", "bound"])
def test_an_oversize_message(daemon, input):
    frames, results = daemon.publisher(input, source=input), daemon.subscriber(sources=[input])
    frames.send(np.zeros((400, 400), np.uint8))  # read, then refused
    daemon.wait_metric("frames_dropped_total", 1, input=input, reason="too_large")
    frames.send(np.zeros((2000, 2000), np.uint8))  # not even read: ZeroMQ cuts the link
    assert send_until_answered(daemon, frames, results)["detections"]
    daemon.wait_metric("input_disconnects_total", 1, input=input)
    assert daemon.metric("input_link_resets_total", input=input) == (input == "connected")
    daemon.wait_metric("input_peers", 1, input=input)


def test_a_sender_of_the_wrong_socket_type_is_named_in_the_log(daemon):
    sender = daemon.socket(zmq.REQ)
    sender.connect(daemon.address("bound"))
    daemon.wait_for(lambda: "socket needs a PUB peer" in daemon.log)
    assert daemon.metric("input_handshake_failures_total", input="bound") >= 1
    sender.close(0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs socket filters")
def test_a_silently_cut_link(daemon):
    results, far_port = daemon.subscriber(sources=["far"]), free_port()
    with FramePublisher(f"tcp://127.0.0.1:{far_port}", source="far") as frames:
        cable = Cable(int(daemon.address("cut").rpartition(":")[2]), far_port)
        try:
            assert frames.wait_for_peer(DEADLINE_S)
            frames.send(FRAME)
            receive(results, 1)
            cable.cut()
            assert send_until_answered(daemon, frames, results)["seq"] > 1
        finally:
            frames.close(0)
            cable.close()
    assert daemon.metric("frames_missing_total", input="cut") > 0


def test_a_stalled_subscriber_holds_nobody_up(daemon):
    before = daemon.metric("output_peers")
    stalled = daemon.socket(zmq.SUB)
    stalled.rcvhwm, stalled.rcvbuf = 1, 4096
    stalled.subscribe("detections/busy/")
    stalled.connect(daemon.config["output"]["bind"])
    daemon.wait_metric("output_peers", before + 1)
    frames, results = daemon.publisher("busy", source="busy"), daemon.subscriber(sources="busy")
    for start in range(0, 2000, 50):
        for _ in range(50):
            frames.send(FRAME, meta=bytes(16_000))
        assert [result["seq"] for result in receive(results, 50)] == list(range(start, start + 50))

    backlog = 0
    while stalled.poll(500):
        backlog += bool(stalled.recv_multipart())
    assert 0 < backlog < 2000  # it lost results, so the daemon's memory did not grow for it
    assert daemon.metric("results_lost_total", reason="slow_subscriber") == 2000 - backlog
    assert "a subscriber is 1,000 results behind" in daemon.log
    daemon.wait_for(lambda: frames.send(FRAME) and stalled.poll(100), "it to be served again")
