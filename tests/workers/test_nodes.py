"""Nodes that die, fall silent and join."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil

from tests.daemon.harness import DEADLINE_S, RunningDaemon, receive, wait_until
from tests.offline import commands
from tests.scenes import scene

FRAME = scene([("alpha", 20, 30)])
HELD = 2  # the most frames that a node with one worker holds


def send(frames, count):
    for _ in range(count):
        frames.send(FRAME)


def test_a_killed_node_costs_the_frames_it_held_and_a_new_one_is_used(cluster, start_daemon):
    daemon = start_daemon()
    frames, results = daemon.publisher(), daemon.subscriber()
    send(frames, 100)
    daemon.wait_for(lambda: daemon.metric("frames_processed_total"))
    cluster.nodes[-1].signal(signal.SIGSTOP)  # so that it is sure to hold a frame
    send(frames, 100)
    daemon.wait_metric("frames_received_total", 200)
    cluster.nodes[-1].kill()
    send(frames, 100)

    processed, dropped = daemon.accounts(300)
    assert set(dropped) == {"worker_lost"}
    assert dropped["worker_lost"] <= HELD
    served = receive(results, int(processed))
    assert np.diff([-1] + [r["seq"] for r in served]).tolist() == [
        1 + result["dropped_before"] for result in served
    ]
    assert (daemon.metric("workers"), daemon.get("/healthz")[0]) == (1, 200)

    new = cluster.add_node()
    daemon.wait_metric("workers", 2)
    # Only frames that go to the new node can be lost when it falls silent.
    new.signal(signal.SIGSTOP)
    send(frames, 50)
    lost = daemon.accounts(350)[1]["worker_lost"] - dropped["worker_lost"]
    assert 1 <= lost <= HELD
    assert daemon.metric("workers") == 1
    new.signal(signal.SIGCONT)
    daemon.wait_metric("workers", 2)
    send(frames, 50)
    assert daemon.accounts(400)[1] == {"worker_lost": dropped["worker_lost"] + lost}


def test_block_retries_the_frames_of_a_killed_node(cluster, start_daemon):
    daemon = start_daemon([{"socket": "pull", "overload": "block"}], output={"socket": "push"})
    frames, results = daemon.publisher(), daemon.subscriber()
    send(frames, 100)
    served = receive(results, 10)
    cluster.nodes[-1].signal(signal.SIGSTOP)
    send(frames, 200)
    daemon.wait_for(
        lambda: daemon.metric("worker_busy_seconds") > 0.1 or daemon.metric("workers") == 1
    )
    cluster.nodes[-1].kill()
    served += receive(results, 290)
    assert [result["seq"] for result in served] == list(range(300))
    assert all(len(result["detections"]) == 1 for result in served)
    assert daemon.accounts(300) == (300, {})


def test_an_idle_worker_that_dies_is_replaced_before_a_frame_needs_it(cluster, start_daemon):
    daemon = start_daemon()
    for worker in cluster.nodes[-1].workers():
        worker.kill()
    daemon.wait_for(lambda: "lost a worker" in daemon.log)
    daemon.wait_metric("workers", 2)
    send(daemon.publisher(), 20)
    assert daemon.accounts(20) == (20, {})


def test_detect_outlives_a_node(cluster, bank_path, tmp_path):
    np.save(tmp_path / "frames.npy", np.stack([FRAME] * 1000))
    command = [sys.executable, "-m", "streamdet", "detect", bank_path, tmp_path / "frames.npy"]
    command += ["--ray", cluster.address]
    log_path, env = tmp_path / "log", os.environ | cluster.env
    with (
        log_path.open("wb") as log,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            # The full pipe holds the search back until both nodes have a worker.
            first = os.read(process.stdout.fileno(), 1)
            wait_until(cluster.nodes[-1].workers, "a worker on the second node")
            cluster.nodes[-1].kill()
            wait_until(lambda: "(raylet)" in log_path.read_text(), "Ray's news, on standard error")
            served = commands.results(first + process.communicate(timeout=DEADLINE_S)[0])
        finally:
            process.kill()
    assert process.returncode == 0
    assert [result["seq"] for result in served] == list(range(1000))


def test_a_local_cluster_stays_on_loopback_and_ends_with_the_daemon(network, bank_path, tmp_path):
    settings = {"workers": 1, "cluster": {"ray": "local"}}
    with RunningDaemon(tmp_path, bank_path, **settings) as daemon:
        frames, results = daemon.publisher(), daemon.subscriber()
        send(frames, 1)
        assert len(receive(results, 1)[0]["detections"]) == 1
        children = psutil.Process(daemon.process.pid).children(recursive=True)
        hosts = {link.laddr.ip for child in children for link in child.net_connections()}
        assert hosts
        assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        assert daemon.stop() == 0
    wait_until(lambda: not any(map(running, children)), "Ray's processes to end")


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
