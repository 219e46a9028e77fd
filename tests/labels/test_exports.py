"""Every case of ../shared/data/label-exports."""

import json
from pathlib import Path

import pytest

from streamdet import InputError
from streamdet.labels import read_examples
from tests.scenes import DATA, needs_data

pytestmark = needs_data
EXPORTS = DATA / "label-exports"
CASES = json.loads((EXPORTS / "expected.json").read_bytes()) if EXPORTS.is_dir() else {}
REFUSED = {
    "createml": "CreateML",
    "cvat-native": "CVAT",
    "labelstudio-csv/project.csv": "Label Studio",
}


@pytest.mark.parametrize(
    ("case", "split"),
    [(c, s) for c in CASES for s in ("train", "held_out") if s in CASES[c] and c not in REFUSED],
)
def test_an_export_gives_its_boxes(case, split):
    examples = read_examples(EXPORTS / case, held_out=split == "held_out")
    found = [(Path(example.name).name, box) for example in examples for box in example.boxes]
    for (image, box), expected in zip(found, CASES[case][split], strict=True):
        assert (image, box.label) == (expected["image"], expected["label"])
        for key in ("left", "top", "width", "height"):
            assert getattr(box, key) == pytest.approx(expected[key], abs=1)
        assert box.angle == pytest.approx(expected["angle"], abs=0.1)


@pytest.mark.parametrize("case", REFUSED)
def test_a_format_that_is_not_read_is_named(case):
    assert CASES[case]["may_refuse"]
    with pytest.raises(InputError, match=f"{REFUSED[case]}.*export the labels as COCO"):
        read_examples(EXPORTS / case)


@pytest.mark.parametrize(("case", "left"), [("cvat-coco-mask", 60), ("voc-splits", 60)])
def test_masks_and_difficult_objects_are_set_aside(case, left):
    (example,) = read_examples(EXPORTS / case)
    assert [box.left for box in example.boxes] == [10]
    assert [box.left for box in example.ignored] == [left]
