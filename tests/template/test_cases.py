"""Real parts, and the faults that users of other matchers have met. Each case states its truth."""

import json

import numpy as np
import pytest

from streamdet import Detector, train
from streamdet.media import read_image
from tests.scenes import DATA, needs_data

pytestmark = [needs_data, pytest.mark.slow]

# One model-labelled bit lies 17 px along its shank from its label. The box that its source drew on
# the picture is centred here, and plain normalised correlation is higher here too.
CORRECTED = {("false-flipped-bits", 335, 945): (319.0, 941.0)}


def options(words):
    words = [part for word in words for part in word.split("=")]
    return {
        name[2:]: tuple(map(float, value.split(":"))) if ":" in value else value
        for name, value in zip(words[::2], words[1::2], strict=True)
    }


@pytest.mark.parametrize("path", sorted(DATA.glob("matching/*/")), ids=lambda path: path.name)
def test_case(path):
    case = json.loads((path / "case.json").read_text("utf-8"))
    bank = train(path / "template.png", **options(case["train_options"]))
    found = Detector(bank).detect(read_image(path / "scene.png"))
    count = len(case["truth"])
    assert len(found) >= count if case["others_allowed"] else len(found) == count
    first = found[:count]
    for truth in case["truth"]:
        x, y = truth["x"], truth["y"]
        x, y = CORRECTED.get((path.name, round(x), round(y)), (x, y))
        distances = [np.hypot(each.x - x, each.y - y) for each in first]
        assert min(distances) <= case["tolerance_px"]
        match = first.pop(int(np.argmin(distances)))
        turn = ((match.angle or 0) - truth["angle"] + 180) % 360 - 180
        assert abs(turn) <= case.get("tolerance_deg", 180)
        assert abs((match.scale or 1) - truth["scale"]) <= case.get("tolerance_scale", np.inf)
