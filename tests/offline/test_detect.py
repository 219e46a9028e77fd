import json

import cv2
import numpy as np
import pytest

from streamdet import Detector
from streamdet.client import FramePublisher, ResultSubscriber
from streamdet.recording import RecordingWriter
from streamdet.wire.native import encode_frame
from tests import scenes
from tests.offline.commands import DEADLINE_S, results, run, started

pytestmark = pytest.mark.slow

ANY_PORT = "tcp://127.0.0.1:*"


def moving(i):
    return scenes.scene([("alpha", 10 + 3 * i, 20), ("beta", 110, 80 - 2 * i)], seed=i)


def write_config(folder, bank_path, settings, rest=""):
    path = folder / "config.toml"
    path.write_text(
        f'wisdom = "wisdom"\n[banks.mine]\npath = "{bank_path}"\n'
        f'[[inputs]]\nname = "gate"\n{settings}\n{rest}'
    )
    return path


def test_results_are_in_order_and_a_bad_file_costs_only_itself(tmp_path, bank, bank_path):
    (folder := tmp_path / "frames").mkdir()
    for i in range(12):
        cv2.imwrite(str(folder / f"{i}.png"), moving(i))
    (folder / "5b.png").write_bytes((folder / "5.png").read_bytes()[:200])
    np.save(tmp_path / "stack.npy", [moving(12), moving(13)])
    inputs = [folder, tmp_path / "absent.png", tmp_path / "stack.npy"]
    done = run("detect", bank_path, *inputs, "--workers", 3)
    found, detector = results(done.stdout), Detector(bank)
    assert done.returncode == 2
    assert "5b.png: cannot be read" in done.stderr and "absent.png: no such file" in done.stderr
    paths = [folder / f"{i}.png" for i in range(12)] + inputs[2:] * 2
    assert [result["source"] for result in found] == list(map(str, paths))
    assert found[-1]["meta"]["frame"] == 1
    for i, result in enumerate(found):
        expected = [(d.label, d.x, d.y, d.confidence) for d in detector.detect(moving(i))]
        places = [(d["label"], d["x"], d["y"], d["confidence"]) for d in result["detections"]]
        assert (result["seq"], places, len(places)) == (i, expected, 2)


def test_best_ignores_thresholds_and_overlays_are_not_read_back(tmp_path, bank_path):
    cv2.imwrite(str(tmp_path / "empty.png"), scenes.scene())
    for options in (["--overlay", tmp_path], ["--exhaustive"]):
        done = run("detect", bank_path, tmp_path, "--best", 3, *options)
        (result,) = results(done.stdout)
        assert (done.returncode, len(result["detections"])) == (0, 3)
    picture = cv2.imread(str(tmp_path / "000000-empty.overlay.png"))
    assert picture.shape == (120, 160, 3) and np.ptp(picture, axis=2).max() > 100


def test_a_config_lends_its_region_and_its_name_for_the_bank(tmp_path, bank_path):
    config = write_config(tmp_path, bank_path, 'bind = "ipc://unused"\nroi = [80, 0, 80, 120]')
    cv2.imwrite(str(tmp_path / "a.png"), moving(0))
    done = run("detect", bank_path, tmp_path / "a.png", "--config", config, "--input", "gate")
    (result,) = results(done.stdout)
    (found,) = result["detections"]
    assert (result["input"], found["label"], found["bank"]) == ("gate", "beta", "mine")
    assert found["x"] == pytest.approx(125.5, abs=1)


def test_a_recording_in_another_format_cut_short(tmp_path, bank_path):
    path = tmp_path / "old"
    with RecordingWriter(path) as recording:
        for i, name in enumerate("abab"):
            header = json.dumps({"msg": name}).encode()
            recording.write([header, cv2.imencode(".jpg", moving(i))[1].tobytes()])
    path.write_bytes(path.read_bytes()[:-100])
    done = run("detect", bank_path, path)
    assert done.returncode == 0 and "cut short" in done.stderr
    found = [(r["source"], r["seq"], len(r["detections"])) for r in results(done.stdout)]
    assert found == [("a", 0, 2), ("b", 0, 2), ("a", 1, 2)]


def test_replaying_a_recording_reproduces_its_detections(tmp_path, bank_path):
    """Live, replayed through a fresh daemon, and read by `detect`: the same results, tracks too."""
    path, count = tmp_path / "gate.sdrec", 12
    messages = [
        encode_frame(moving(i), f"s{i % 2}", i // 2, captured_ns=i, meta=[i]) for i in range(count)
    ]

    def through_a_daemon(feed):
        with ResultSubscriber(ANY_PORT, socket="pull", bind=True) as output:
            config = write_config(
                tmp_path,
                bank_path,
                f'socket = "pull"\nbind = "{ANY_PORT}"\noverload = "block"\ntracking = true',
                f'[output]\nsocket = "push"\nconnect = "{output.address}"\n'
                '[http]\nlisten = "127.0.0.1:0"\n[log]\nformat = "json"',
            )
            with started("run", config) as daemon:
                ready = next(entry for entry in map(json.loads, daemon.stderr) if "inputs" in entry)
                feed(ready["inputs"]["gate"][0])
                return [output.receive(DEADLINE_S) for _ in range(count)]

    def send_live(address):
        with (
            FramePublisher(address, socket="push", bind=False) as to_daemon,
            FramePublisher(ANY_PORT) as to_recorder,
            started("record", path, "--connect", to_recorder.address, "--count", count) as recorder,
        ):
            assert to_recorder.wait_for_peer(DEADLINE_S) and to_daemon.wait_for_peer(DEADLINE_S)
            for parts in messages:
                to_daemon.send_parts(parts)
                to_recorder.send_parts(parts)
            assert recorder.wait(DEADLINE_S) == 0

    def lasting(found):
        passing = dict.fromkeys(("run_id", "latency_s", "age_s"))
        return sorted((r | passing for r in found), key=lambda r: r["meta"])

    live = lasting(through_a_daemon(send_live))
    replayed = through_a_daemon(lambda address: run("send", path, "--push", "--connect", address))
    read = results(run("detect", path, "--config", tmp_path / "config.toml").stdout)
    assert {d["track"] for d in live[-1]["detections"]} == {1, 2}
    assert lasting(replayed) == live
    assert lasting(read) == live
