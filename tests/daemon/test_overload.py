"""More frames than the workers can take, and more junk than frames."""

import threading
from collections import Counter

import psutil
import pytest

from tests.daemon.harness import free_address, receive
from tests.scenes import scene
from tests.wire.junk import junk

FRAME = scene([("alpha", 8, 6)], shape=(40, 56))
LOSSLESS = {"socket": "pull", "overload": "block"}


def in_background(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def test_overload_drops_stale_frames_and_accounts_for_each(start_daemon):
    daemon = start_daemon([{"socket": "pull", "max_age_s": 0.1}], module="tests.daemon.faulty")
    frames, results = daemon.publisher(), daemon.subscriber()
    for seq in range(1000):
        frames.send(FRAME, meta={"sleep_s": 0.02})
        if seq % 100 == 0:
            frames.send_parts([b"junk"])
    processed, dropped = daemon.accounts(1010)
    got = receive(results, int(processed))

    assert dropped == {"malformed": 10, "stale": 1000 - processed}
    assert processed < 900
    assert [r["seq"] for r in got] == sorted(r["seq"] for r in got)
    assert len(got) + sum(r["dropped_before"] for r in got) == got[-1]["seq"] + 1
    # However slow the machine, no frame starts after `max_age_s`.
    assert daemon.metric("stage_duration_seconds_bucket", stage="queue", le="0.1") == processed
    assert len([r for r in daemon.log_records() if r.get("reason") == "stale"]) < 10


def test_a_flood_neither_starves_a_quiet_source_nor_outgrows_the_queue(start_daemon, tmp_path):
    daemon = start_daemon(
        [{"socket": "pull"}], limits={"queue_bytes": 10**6}, module="tests.daemon.faulty"
    )
    frames, results = daemon.publisher(), daemon.subscriber()
    held = {"wait_for": str(tmp_path / "go"), "sleep_s": 0.005}
    for seq in range(2000):
        frames.send(FRAME, source="flood", meta=held)
        if seq % 400 == 399:
            frames.send(FRAME, source="quiet")
    daemon.wait_metric("frames_received_total", 2005)
    assert 0.9e6 < daemon.metric("queue_bytes") < 1.1e6
    (tmp_path / "go").touch()
    processed, dropped = daemon.accounts(2005)
    sources = [result["source"] for result in receive(results, int(processed))]

    assert list(dropped) == ["queue_full"]
    assert sources.count("quiet") == 5
    assert sources[-1] == "flood"


def test_a_burst_within_max_age_loses_nothing(start_daemon):
    daemon = start_daemon()
    frames, results = daemon.publisher(), daemon.subscriber()
    for _ in range(500):
        frames.send(FRAME)
    assert [result["seq"] for result in receive(results, 500)] == list(range(500))


def test_block_gives_ten_thousand_results_in_order(start_daemon):
    daemon = start_daemon([LOSSLESS | {"max_age_s": 1e-6}], output={"socket": "push"})
    frames = daemon.publisher(backlog=10)

    def send():
        for _ in range(10_000):
            frames.send(FRAME)
        frames.close()

    sender = in_background(send)
    # With no consumer yet, the daemon stops reading, and is not the worse for it.
    daemon.wait_for(lambda: "no consumer" in daemon.log and daemon.metric("queue_length") >= 32)
    assert daemon.metric("frames_received_total") < 50
    assert daemon.get("/healthz")[0] == 200
    got = receive(daemon.subscriber(), 10_000)
    sender.join()

    assert [(r["seq"], r["result_seq"]) for r in got] == [(n, n) for n in range(10_000)]
    assert daemon.accounts(10_000) == (10_000, {})


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_ten_thousand_bad_messages_cost_no_good_frame(start_daemon):
    daemon = start_daemon([{"socket": "pull", "bind": free_address()}])
    frames, results = daemon.publisher(backlog=100), daemon.subscriber(backlog=0)
    odd_names = ["<img src=x>", 'q"u\\o{t}e,', "../../etc/passwd", "%s%n", "名前", " ", "x" * 255]
    for source in ["junk", *odd_names]:
        frames.send(FRAME, source=source)
    assert {result["source"] for result in receive(results, 8)} == {"junk", *odd_names}
    process = psutil.Process(daemon.process.pid)
    before = process.memory_info()
    process.rlimit(psutil.RLIMIT_AS, (before.vms + 300 * 2**20,) * 2)

    reasons = Counter()
    for index, (reason, parts) in enumerate(junk(10_000)):
        reasons[reason] += 1
        frames.send_parts(parts)
        if index % 20 == 0:
            frames.send(FRAME, source="good")
    got = receive(results, 500)

    assert [(r["source"], r["seq"]) for r in got] == [("good", n) for n in range(500)]
    assert all(result["detections"] == got[0]["detections"] != [] for result in got)
    assert daemon.accounts(10_508) == (508, reasons)
    assert {s.labels.get("source", "") for s in daemon.samples()} == {
        "",
        "junk",
        "good",
        *odd_names,
    }
    assert process.memory_info().rss < before.rss + 100 * 2**20
    assert len(daemon.log.splitlines()) == len(daemon.log_records()) < 40


def test_frames_that_take_for_ever_starve_no_other_stream(start_daemon, tmp_path):
    daemon = start_daemon([{"max_age_s": None}], module="tests.daemon.faulty")
    frames, results = daemon.publisher(), daemon.subscriber()
    for _ in range(4):
        frames.send(FRAME, source="huge", meta={"wait_for": str(tmp_path / "never")})
    daemon.wait_metric("frames_in_flight", 2)
    for seq in range(150):
        frames.send(FRAME, source="cheap")
        assert [(r["source"], r["seq"]) for r in receive(results, 1)] == [("cheap", seq)]


def test_two_hundred_cameras_on_one_trigger_lose_nothing(start_daemon):
    daemon = start_daemon([{"max_age_s": None}], module="tests.daemon.faulty")
    frames, results = daemon.publisher(backlog=None), daemon.subscriber()
    for _ in range(4):
        for camera in range(200):
            frames.send(FRAME, source=f"camera {camera}", meta={"sleep_s": 0.002})
        receive(results, 200)
    assert daemon.accounts(800) == (800, {})
