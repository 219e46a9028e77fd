"""The main job: frames in, results out, and every one accounted for."""

import json
import subprocess
import sys
import time

import cv2
import msgpack
import numpy as np
import pytest
import zmq

from streamdet import Detector
from streamdet.wire.results import detection_map
from tests.daemon.harness import free_address, free_port, receive
from tests.scenes import scene

FRAME = scene([("alpha", 20, 30), ("beta", 100, 70)])


def labels(result):
    return sorted(found["label"] for found in result["detections"])


def test_a_result_is_what_the_detector_finds(start_daemon, bank):
    daemon = start_daemon()
    frames, results = daemon.publisher(source="gate"), daemon.subscriber()
    frames.send(FRAME, seq=7, captured_ns=123, meta={"k": [1, b"\xff"], 2: None})
    frames.send(scene(seed=3), seq=10)
    found, empty = receive(results, 2)

    assert labels(found) == ["alpha", "beta"]
    assert found.pop("latency_s") > 0
    assert found.pop("age_s") == pytest.approx(time.time(), abs=600)  # captured in 1970
    assert found == {
        "v": 1,
        "source": "gate",
        "seq": 7,
        "captured_ns": 123,
        "meta": {"k": [1, b"\xff"], 2: None},
        "input": "camera",
        "run_id": empty["run_id"],
        "result_seq": 0,
        "dropped_before": 0,
        "banks": {"shapes": bank.content_hash},
        "detections": [detection_map(d) | {"bank": "shapes"} for d in Detector(bank).detect(FRAME)],
        "truncated": False,
    }
    assert (empty["detections"], empty["result_seq"]) == ([], 1)
    assert daemon.accounts(2) == (2, {})
    assert daemon.metric("frames_missing_total", input="camera", source="gate") == 2
    assert daemon.metric("detections_total", label="alpha") == 1
    assert daemon.metric("frame_latency_seconds_count") == 2
    assert daemon.metric("frame_age_seconds_sum") > 1e9
    assert daemon.metric("stage_duration_seconds_count", stage="decode") == 2
    assert daemon.metric("bank_info", bank="shapes", hash=bank.content_hash) == 1
    assert [daemon.get(path)[0] for path in ("/healthz", "/readyz", "/nothing")] == [200, 200, 404]
    assert daemon.stop() == 0
    assert daemon.log_records()[-1]["processed"] == 2


def test_inputs_have_their_own_settings_and_never_mix(
    start_daemon, bank_path, other_bank_path, tmp_path
):
    mask = np.full(FRAME.shape, 255, np.uint8)
    mask[:, :80] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    daemon = start_daemon(
        [
            {"name": "all"},
            {"name": "gamma", "banks": ["other"]},
            {"name": "strict", "min_confidence": {"shapes": 1.0}},
            {"name": "roi", "banks": "shapes", "roi": [10, 20, 60, 50]},
            {"name": "masked", "banks": "shapes", "mask": tmp_path / "mask.png"},
        ],
        banks={"shapes": {"path": bank_path}, "other": {"path": other_bank_path}},
    )
    results = daemon.subscriber()
    frame = scene([("alpha", 20, 30), ("beta", 100, 70), ("gamma", 110, 10)])
    for entry in daemon.config["inputs"]:
        daemon.publisher(entry["name"], source="same").send(frame)
    got = {result["input"]: result for result in receive(results, 5)}

    assert {name: labels(result) for name, result in got.items()} == {
        "all": ["alpha", "beta", "gamma"],
        "gamma": ["gamma"],
        "strict": ["gamma"],
        "roi": ["alpha"],
        "masked": ["beta"],
    }
    assert list(got["gamma"]["banks"]) == ["other"]
    assert sorted(result["result_seq"] for result in got.values()) == [0, 1, 2, 3, 4]
    assert daemon.metric("frames_missing_total") == daemon.metric("sender_restarts_total") == 0


def test_results_stay_in_order_and_tracks_follow(start_daemon):
    daemon = start_daemon([{"tracking": True}], module="tests.daemon.faulty")
    frames, results = daemon.publisher(), daemon.subscriber()
    for i in range(12):
        objects = [] if i == 8 else [("alpha", 10 + 4 * i, 30)]
        frames.send(scene(objects, seed=i), meta={"sleep_s": 0.03 * (i % 2 == 0)})
    got = receive(results, 12)

    assert [result["seq"] for result in got] == list(range(12))
    found = [result["detections"][0] for result in got]
    assert [entry["track"] for entry in found] == [None] + [1] * 11
    assert [i for i, entry in enumerate(found) if entry["coasting"]] == [8]
    assert found[-1]["vx"] == pytest.approx(4, abs=0.3)


def test_json_output_to_a_consumer_that_binds(start_daemon):
    address = free_address()
    daemon = start_daemon(output={"socket": "push", "connect": address, "format": "json"})
    consumer = daemon.socket(zmq.PULL)
    consumer.bind(address)
    meta = [b"\xff", float("nan"), msgpack.Timestamp(1, 2)]
    daemon.publisher(source="é").send(FRAME, meta=meta)
    topic, body = consumer.recv_multipart()

    result = json.loads(body, parse_constant=pytest.fail)
    assert topic.decode() == "detections/é/"
    assert labels(result) == ["alpha", "beta"]
    assert result["meta"] == ["_w==", None, 1_000_000_002]


def test_it_starts_with_no_config_file(start_daemon, bank_path):
    connect, output, listen = free_address(), free_address(), f"127.0.0.1:{free_port()}"
    daemon = start_daemon(
        [{"connect": connect}],
        output={"bind": output},
        http={"listen": listen},
        arguments=["--bank", bank_path, "--connect", connect, "--output", output, "--http", listen],
    )
    frames, results = daemon.publisher(), daemon.subscriber()

    def answered():
        frames.send(FRAME)  # again if a loaded machine lets it go stale
        return results.receive(1)

    assert labels(daemon.wait_for(answered)) == ["alpha", "beta"]
    assert " info ready: " in daemon.log
    assert (daemon.folder / "streamdet" / "wisdom").stat().st_size > 0


@pytest.mark.slow
def test_the_client_loads_no_fftw_and_no_opencv():
    code = "import sys, streamdet.client; print({'cv2', 'pyfftw', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
