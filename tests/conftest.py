import fcntl
import shutil
from pathlib import Path

import pytest

import streamdet
from tests import scenes

FIXTURES = Path(__file__).parent / "fixtures"
# A test that uses one of these starts a process or trains a bank.
SLOW_FIXTURES = {"start_daemon", "network", "sar_bank_path", "any_detector"}
TRAINING = (
    "tests/training/test_training",
    "tests/training/test_commands",
    "tests/training/test_odd_input",
    "tests/test_real_data",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        trains = item.nodeid.startswith(TRAINING)
        if trains or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def _copy(name, tmp_path_factory):
    """A copy, because tests put files beside a bank."""
    return Path(shutil.copy(FIXTURES / name, tmp_path_factory.mktemp("bank")))


@pytest.fixture(scope="session")
def bank(bank_path):
    return streamdet.Bank.load(bank_path)


@pytest.fixture(scope="session")
def bank_path(tmp_path_factory):
    """Finds the objects of `scenes.LABELS`. Made by `train(scenes.examples())`."""
    return _copy("shapes.npz", tmp_path_factory)


@pytest.fixture(scope="session")
def other_bank_path(tmp_path_factory):
    """Finds "gamma" alone. Made by `train(scenes.examples(["gamma"]))`."""
    return _copy("other.npz", tmp_path_factory)


@pytest.fixture(scope="session")
def sar_bank_path(tmp_path_factory, worker_id):
    """The ten MSTAR vehicles, pinned as training would choose. Needs `scenes.needs_data`."""
    folder = tmp_path_factory.getbasetemp()
    path = (folder if worker_id == "master" else folder.parent) / "vehicles.npz"
    with path.with_suffix(".lock").open("w") as lock:  # parallel workers share one
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            pins = scenes.QUICK | {"features": "root", "window": 0.75, "partitions": 36}
            labels, clutter = scenes.DATA / "mstar" / "train.csv", scenes.DATA / "sar-clutter"
            streamdet.train(labels, clutter=clutter, **pins).save(path)
    return Path(shutil.copy(path, tmp_path_factory.mktemp("bank")))
