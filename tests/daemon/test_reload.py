import shutil
import threading

import zmq

from streamdet import Bank
from tests.daemon.harness import free_address, make_input, receive, to_toml
from tests.scenes import scene

FRAME = scene([("alpha", 20, 30), ("gamma", 100, 70)])


def test_a_hundred_reloads_under_traffic(start_daemon, bank_path, other_bank_path, tmp_path):
    live = tmp_path / "live.npz"
    shutil.copy(bank_path, live)
    daemon = start_daemon(banks={"live": {"path": live}})
    frames, results = daemon.publisher(backlog=0), daemon.subscriber(backlog=0)
    done, sent = threading.Event(), []

    def send():
        while not done.wait(0.005):
            sent.append(frames.send(FRAME))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        for turn in range(25):
            for path in (other_bank_path, bank_path):
                shutil.copy(path, live)
                assert daemon.reload()
                count = daemon.metric("frames_processed_total")
                daemon.wait_for(lambda n=count: daemon.metric("frames_processed_total") > n + 2)
            assert not daemon.reload(to_toml(daemon.config) + ["[oops", "wokers = 1"][turn % 2])
            live.write_bytes(other_bank_path.read_bytes()[: -10 - 40 * turn])
            assert not daemon.reload()
    finally:
        done.set()
        sender.join()
    got = receive(results, len(sent))

    assert [result["seq"] for result in got] == sent
    assert daemon.accounts(len(sent)) == (len(sent), {})
    assert {(r["banks"]["live"], *(d["label"] for d in r["detections"])) for r in got} == {
        (Bank.load(bank_path).content_hash, "alpha"),
        (Bank.load(other_bank_path).content_hash, "gamma"),
    }
    assert daemon.metric("config_reloads_total", result="failure") == 50
    assert daemon.metric("input_disconnects_total") == 0


def test_inputs_come_change_and_go(start_daemon):
    daemon = start_daemon([{"name": "old", "bind": free_address(), "sources": ["a", "retired"]}])
    results = daemon.subscriber()
    daemon.config["inputs"].append(make_input("new"))
    daemon.input("old").update(socket="pull", sources=["a"])  # another socket at the same address
    assert daemon.reload()
    assert daemon.metric("last_frame_timestamp_seconds", source="retired") is None
    senders = {name: daemon.publisher(name) for name in ("old", "new")}
    for name, frames in senders.items():
        frames.send(FRAME)
        assert receive(results, 1)[0]["input"] == name

    # A new input that cannot bind undoes the whole reload, the replaced socket included.
    taken, squatter = free_address(), daemon.socket(zmq.PUB)
    squatter.bind(taken)
    daemon.input("old")["socket"] = "sub"
    daemon.config["inputs"].append(make_input("blocked", bind=taken))
    assert not daemon.reload()
    assert f"input 'blocked': cannot bind {taken}" in daemon.log
    senders["old"].send(FRAME)
    assert receive(results, 1)[0]["input"] == "old"

    daemon.config["inputs"] = [daemon.input("new")]
    assert daemon.reload()
    assert daemon.metric("frames_received_total", input="old") is None
    assert daemon.metric("frames_processed_total", input="new") == 1

    daemon.config["workers"] = 3
    daemon.config["http"]["listen"] = "127.0.0.1:0"
    assert not daemon.reload()
    assert "a change to workers, http.listen needs a restart" in daemon.log
    senders["new"].send(FRAME)
    assert receive(results, 1)[0]["seq"] == 1
