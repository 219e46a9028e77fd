"""On a two-node cluster the results are the local ones, and reload and shutdown work as ever."""

import cv2
import numpy as np
import pytest

from streamdet.media import read_frames
from tests.daemon.harness import RunningDaemon, free_port, receive
from tests.offline import commands
from tests.scenes import DATA, needs_data
from tests.workers.sameness import FRAME, assert_same, detect, reload_under_traffic


@pytest.fixture
def joined(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    return cluster.address


@needs_data
def test_sar_scenes_give_the_local_results(sar_bank_path, joined, start_daemon):
    local = detect(sar_bank_path, DATA / "sar-scenes")
    assert len(local) == 50
    assert sum(len(result["detections"]) for result in local) > 100
    assert_same(detect(sar_bank_path, DATA / "sar-scenes", "--ray", joined), local)

    daemon = start_daemon(banks={"vehicles": {"path": sar_bank_path}})
    frames, results = daemon.publisher(), daemon.subscriber()
    for result in local:
        frames.send(next(iter(read_frames(result["source"]))).pixels)
    keys = ("source", "meta", "input", "result_seq")
    served = [
        ours | {key: theirs[key] for key in keys}
        for ours, theirs in zip(receive(results, 50), local, strict=True)
    ]
    assert_same(served, local)


def test_detect_passes_its_options_on_and_a_bad_frame_costs_no_other(bank_path, joined, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([FRAME] * 3))
    np.save(tmp_path / "b.npy", np.asfortranarray(FRAME.astype(">f4")))
    (tmp_path / "c.png").write_bytes(b"not a picture")
    arguments = ("detect", bank_path, tmp_path, "--best", 3, "--exhaustive")
    local, remote = commands.run(*arguments), commands.run(*arguments, "--ray", "auto")
    assert (remote.returncode, remote.stderr) == (2, local.stderr)
    assert [len(result["detections"]) for result in commands.results(remote.stdout)] == [3, 3]
    assert_same(commands.results(remote.stdout), commands.results(local.stdout))


def test_settings_and_bad_frames_are_treated_as_by_threads(start_daemon, bank_path, tmp_path):
    mask = np.full(FRAME.shape, 255, np.uint8)
    mask[:, 80:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    inputs = [{"mask": tmp_path / "mask.png", "roi": [4, 4, 150, 110], "tracking": True}]
    png = cv2.imencode(".png", FRAME)[1].tobytes()

    def serve(daemon):
        frames, results = daemon.publisher(), daemon.subscriber()
        for pixels in (FRAME, FRAME, FRAME[:100], FRAME.astype(np.uint16) * 200, FRAME * 0):
            frames.send(pixels)
        frames.send(png[:200], encoding="png")
        frames.send(png, encoding="png")
        served = receive(results, 5)
        assert daemon.accounts(7) == (5, {"misfit": 1, "undecodable": 1})
        assert daemon.metric("frames_suspect_total") == 2
        return served

    with RunningDaemon(tmp_path / "local", bank_path, inputs) as daemon:
        local = serve(daemon)
    assert [found["label"] for found in local[-1]["detections"]] == ["alpha"]
    assert_same(serve(start_daemon(inputs)), local)


def test_reloads_under_traffic_drop_nothing_and_mix_no_banks(
    start_daemon, bank_path, other_bank_path
):
    daemon = start_daemon()
    reload_under_traffic(daemon, (other_bank_path, bank_path) * 3)
    assert daemon.metric("stage_duration_seconds_count", stage="transit") == 606

    daemon.config["cluster"]["ray"] = "local"
    assert not daemon.reload()
    assert "cluster.ray needs a restart" in daemon.log
    assert daemon.stop() == 0
    assert len(daemon.log_records()) == len(daemon.log.splitlines())  # none of Ray's own


def test_a_wrong_address_is_named(network, bank_path, tmp_path):
    np.save(tmp_path / "frame.npy", FRAME)
    for address, cause in ((f"127.0.0.1:{free_port()}", "refused"), ("ray://x:1", "is not 'auto'")):
        done = commands.run("detect", bank_path, tmp_path, "--ray", address)
        assert done.returncode == 2
        assert address in done.stderr
        assert cause in done.stderr
