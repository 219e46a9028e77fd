import pytest

from streamdet import train
from tests import scenes


@pytest.fixture(scope="session")
def bank():
    """Finds the objects of `scenes.LABELS`."""
    return train(scenes.examples())


@pytest.fixture(scope="session")
def bank_path(bank, tmp_path_factory):
    path = tmp_path_factory.mktemp("bank") / "shapes.npz"
    bank.save(path)
    return path


@pytest.fixture(scope="session")
def other_bank_path(tmp_path_factory):
    """Finds "gamma" alone."""
    path = tmp_path_factory.mktemp("bank") / "other.npz"
    train(scenes.examples(["gamma"])).save(path)
    return path


@pytest.fixture(scope="session")
def sar_bank_path(tmp_path_factory):
    """The ten MSTAR vehicles, trained with no options. Its tests need `scenes.needs_data`."""
    path = tmp_path_factory.mktemp("bank") / "vehicles.npz"
    train(scenes.DATA / "mstar" / "train.csv", clutter=scenes.DATA / "sar-clutter").save(path)
    return path
