"""The demo's bank."""

from streamdet import simulator
from streamdet.bank import Bank
from streamdet.training.choices import MATCHED
from streamdet.training.pipeline import train


def train_on_simulator() -> Bank:
    """Settings are pinned, because searching for them takes ten times as long as the rest."""
    return train(
        simulator.training_examples(),
        clutter=simulator.clutter_frames(),
        targets=simulator.TARGETS,
        features="intensity",
        cell=2,
        window=1.0,
        partitions=36,
        delta=MATCHED,
        sigma=1.4,
        loading=3.0,
    )
