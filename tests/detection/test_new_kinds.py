"""A new kind of feature and a new kind of verifier need no file but their own."""

import numpy as np
import pytest

from streamdet import Bank, Detector
from streamdet.bank import Decision, Gate, Group, Partition
from streamdet.features.protocol import Features, grey
from streamdet.features.pyramid import Pyramid
from streamdet.kernels.windows import unit_filter
from streamdet.parts import Floats, require_shape
from streamdet.verifiers.protocol import Verifier
from tests import scenes
from tests.scenes import COLS, ROWS


class Copies(Features):
    """Six channels that are no orientations, and an array of its own."""

    kind: str = "toy-copies"
    gains: Floats

    @property
    def channels(self):
        return len(self.gains)

    def planes(self, image):
        return self.gains[:, None, None] * (grey(image) - image.mean())


class OnTheLeft(Verifier):
    """Likes peaks that lie left of all its samples."""

    kind: str = "toy-left"
    edge: Floats

    @classmethod
    def fit(cls, samples):
        return cls(edge=np.array([min(samples)], "f4"))

    def check(self, windows):
        require_shape("edge", self.edge, 1)

    def scorer(self, windows):
        return lambda pyramid, peaks, chosen: np.sign(self.edge[0] - peaks["x"][chosen])


def toy_bank(verifiers, decision):
    features, mask = (
        Copies(cell=1, gains=np.linspace(-1, 2, 6, dtype="f4")),
        np.ones((ROWS, COLS), bool),
    )
    view = Pyramid(scenes.pattern("alpha").astype("f4")).planes(features).values
    group = Group(
        features=features,
        partitions=[Partition(label="alpha", width=COLS, height=ROWS)],
        filters=unit_filter(view, mask)[None],
        masks=mask[None],
        angles=(0, 90),
        verifiers=verifiers,
        decision=decision,
    )
    return Bank.from_bytes(Bank((group,), 0.5).to_bytes())


@pytest.mark.parametrize("gate", [None, Gate(weights=(1, 1))])
def test_toy_kinds_survive_the_file_and_detect(gate):
    frame = scenes.scene([("alpha", 10, 70), ("alpha", 60, 10), ("alpha", 110, 60)])
    frame[10:42, 10:34] = np.rot90(frame[70:94, 10:42])
    verifiers = OnTheLeft.fit([100, 150]), OnTheLeft.fit([50])
    decision = Decision(weights=(10, 5, 5), bias=-17, min_score=0.7, gate=gate)
    found = Detector(toy_bank(verifiers, decision)).detect(frame)
    assert scenes.places(found) == [("alpha", 21.5, 25.5), ("alpha", 25.5, 81.5)]
    assert sorted(d.angle for d in found) == [0, 90]
