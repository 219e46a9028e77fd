"""What goes wrong inside the daemon, and what its supervisor sees of it."""

import signal
import socket
from contextlib import suppress

import numpy as np
import pytest

from tests.daemon.harness import DEADLINE_S, free_address, receive
from tests.scenes import scene

FRAME = scene([("alpha", 20, 30)])
FAULTY = "tests.daemon.faulty"


@pytest.fixture
def systemd(tmp_path_factory):
    """The socket that systemd would listen on."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(tmp_path_factory.mktemp("sd") / "notify"))
        yield listener


def notices(listener, until=None):
    """What has come so far or, with `until`, up to the next notice that starts so."""
    listener.settimeout(DEADLINE_S if until else 0)
    found = []
    with suppress(BlockingIOError):
        while not (until and found and found[-1].startswith(until)):
            found.append(listener.recv(999).decode())
    return found


def test_a_life_under_systemd(start_daemon, systemd, tmp_path):
    planned, go = tmp_path / "planned", tmp_path / "go"
    env = {"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "600000"}
    env["PLAN_AFTER"] = str(planned)
    daemon = start_daemon(module=FAULTY, env=env, wait=False, stuck_after_s=0.5, drain_s=DEADLINE_S)
    daemon.wait_for(lambda: daemon.get("/readyz") == (503, "starting\n"))
    assert daemon.get("/healthz")[0] == 200
    assert set(notices(systemd)) <= {"WATCHDOG=1"}
    daemon.process.send_signal(signal.SIGHUP)  # too early, so it is kept for later
    planned.touch()
    notices(systemd, "READY=1")
    assert "\nMONOTONIC_USEC=" in notices(systemd, "RELOADING=1")[-1]
    notices(systemd, "READY=1")
    notices(systemd, "WATCHDOG=1")

    # A stuck worker fails the health check and starves the watchdog, until it recovers.
    frames, results = daemon.publisher(), daemon.subscriber()
    frames.send(FRAME, meta={"wait_for": str(go)})
    daemon.wait_for(lambda: notices(systemd) is not None and daemon.metric("healthy") == 0)
    notices(systemd)
    assert daemon.get("/healthz") == (503, "a worker has been on one frame for over 0.5 s\n")
    frames.send(FRAME, source="other")
    assert receive(results, 1)[0]["source"] == "other"
    daemon.wait_for(lambda: daemon.metric("worker_busy_seconds") > 1.2)
    assert notices(systemd) == []

    # SIGTERM waits for the frames in hand.
    for _ in range(20):
        frames.send(FRAME)
    daemon.wait_metric("frames_received_total", 22)
    daemon.process.terminate()
    notices(systemd, "STOPPING=1")
    assert daemon.get("/readyz") == (503, "stopping\n")
    go.touch()
    assert [result["seq"] for result in receive(results, 21)] == list(range(21))
    assert daemon.process.wait(DEADLINE_S) == 0


def test_the_drain_has_a_deadline_and_counts_what_is_left(start_daemon, tmp_path):
    daemon = start_daemon(module=FAULTY, drain_s=0.3)
    frames = daemon.publisher()
    frames.send(FRAME)
    daemon.wait_metric("frames_processed_total", 1)
    for seq in range(30):
        frames.send(FRAME, meta={"wait_for": str(tmp_path / "never")} if seq == 0 else None)
    daemon.wait_metric("frames_received_total", 31)
    assert daemon.stop() == 3
    assert daemon.log_records()[-1]["message"].endswith("31 received, 1 processed, 30 dropped")


def test_the_drain_takes_in_what_a_lossless_sender_has_sent(start_daemon):
    lossless = [{"socket": "pull", "overload": "block"}]
    daemon = start_daemon(lossless, output={"socket": "push"}, drain_s=DEADLINE_S)
    frames = daemon.publisher()
    for _ in range(200):
        frames.send(FRAME[:40, :56])
    daemon.wait_for(lambda: daemon.metric("queue_length") >= 32)
    daemon.process.terminate()
    daemon.wait_for(lambda: daemon.get("/readyz")[0] == 503)
    got = receive(daemon.subscriber(wait=False), 200)
    assert [result["seq"] for result in got] == list(range(200))
    assert daemon.process.wait(DEADLINE_S) == 0


def test_an_exception_costs_one_frame_and_a_dead_thread_the_process(start_daemon):
    daemon = start_daemon(module=FAULTY)
    frames, results = daemon.publisher(), daemon.subscriber()
    for seq in range(5):
        frames.send(FRAME, meta={"raise": seq == 2})
    got = [(result["seq"], result["dropped_before"]) for result in receive(results, 4)]
    assert got == [(0, 0), (1, 0), (3, 1), (4, 0)]
    assert daemon.accounts(5) == (4, {"error": 1})
    daemon.wait_for(lambda: "RuntimeError: a planted fault" in daemon.log)

    frames.send(FRAME, meta={"die": True})
    assert daemon.process.wait(DEADLINE_S) == 1
    assert "thread died" in daemon.log


def test_blind_cameras_show_in_metrics_and_not_in_health(start_daemon):
    sources = ["live", "frozen", "black", "dead"]
    inputs = [{"name": "yard", "sources": sources}, {"name": "unplugged"}]
    daemon = start_daemon(inputs, limits={"max_sources": 4})
    counters = [
        s for s in daemon.samples() if s.name.endswith("_total") and "process_" not in s.name
    ]
    assert {sample.value for sample in counters} == {0}
    assert daemon.metric("detections_total", source="dead", label="beta") == 0
    assert daemon.metric("config_last_reload_successful") == 1
    frames = daemon.publisher()
    for seed in range(5):
        frames.send(scene(seed=seed), source="live")
        frames.send(FRAME, source="frozen")
        frames.send(np.zeros_like(FRAME), source="black")
    frames.send(FRAME, source="one too many")
    assert daemon.accounts(16) == (15, {"too_many_sources": 1})

    def series(name):
        return {
            tuple(sample.labels[key] for key in sorted(sample.labels)): sample.value
            for sample in daemon.samples()
            if sample.name == f"streamdet_{name}"
        }

    suspect = {key: count for key, count in series("frames_suspect_total").items() if count}
    assert suspect == {("yard", "repeated", "frozen"): 4, ("yard", "flat", "black"): 5}
    never = {key for key, when in series("last_frame_timestamp_seconds").items() if when == 0}
    assert never == {("yard", "dead"), ("unplugged", "")}
    assert daemon.get("/healthz")[0] == daemon.get("/readyz")[0] == 200


def test_a_second_daemon_cannot_take_an_address(start_daemon, tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('ipc')}/frames"
    first = start_daemon([{"socket": "pull", "bind": address}])
    second = start_daemon([{"bind": free_address()}, {"name": "late", "bind": address}], wait=False)
    third = start_daemon(http=first.config["http"], wait=False)
    for loser, cause in ((second, f"cannot bind {address}"), (third, "http.listen: cannot listen")):
        assert loser.process.wait(DEADLINE_S) == 2
        assert cause in loser.log
        assert "Traceback" not in loser.log
    with first.publisher() as frames:  # and a sender that leaves at once loses nothing
        for _ in range(200):
            frames.send(FRAME[:40, :56])
    assert first.accounts(200) == (200, {})
