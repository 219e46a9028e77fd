"""What every kind of worker must do as threads do."""

import pytest

from streamdet import Bank
from tests.daemon.harness import receive
from tests.offline import commands
from tests.scenes import scene

FRAME = scene([("alpha", 20, 30), ("beta", 100, 70), ("gamma", 100, 10)])
OWN_KEYS = ("run_id", "latency_s", "age_s", "captured_ns")


def assert_same(remote, local):
    """FFTW picks its plans by timing them, so two processes may differ in the last digits."""
    assert len(remote) == len(local)
    for ours, theirs in zip(remote, local, strict=True):
        close = [
            {k: pytest.approx(v, abs=1e-3) if type(v) is float else v for k, v in found.items()}
            for found in theirs["detections"]
        ]
        assert ours == theirs | {"detections": close} | {key: ours[key] for key in OWN_KEYS}


def detect(*arguments):
    done = commands.run("detect", *arguments)
    assert done.returncode == 0, done.stderr
    return commands.results(done.stdout)


def reload_under_traffic(daemon, paths):
    """101 frames for each bank: none is dropped, and each result is of the bank that it names."""
    frames, results = daemon.publisher(), daemon.subscriber()
    labels = {bank.content_hash: bank.labels for bank in map(Bank.load, paths)}
    for path in paths:
        for _ in range(100):
            frames.send(FRAME)
        daemon.config["banks"]["shapes"]["path"] = path
        assert daemon.reload()
        frames.send(FRAME)
        served = receive(results, 101)
        assert served[-1]["banks"] == {"shapes": Bank.load(path).content_hash}
        for result in served:
            found = tuple(sorted(entry["label"] for entry in result["detections"]))
            assert found == labels[result["banks"]["shapes"]]
    assert daemon.accounts(101 * len(paths)) == (101 * len(paths), {})
