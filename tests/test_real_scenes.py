"""Real scenes, with brief training. benchmarks/scenes.py gives the figures of full training."""

import csv
import dataclasses
from itertools import islice

import pytest
from pycocotools.coco import COCO

from streamdet import Detector, train
from streamdet.evaluation.run import evaluate
from streamdet.kernels.boxes import overlap
from streamdet.labels import read_examples
from tests import varied
from tests.offline.commands import run
from tests.scenes import DATA, QUICK, needs_data

pytestmark = [needs_data, pytest.mark.slow]


def summary_of(bank, name, most=None):
    return evaluate(Detector(bank), islice(read_examples(DATA / name / "test.csv"), most)).summary


def corrected(saved, truth):
    """As a user would: keep the boxes that are right, delete the rest, and draw what is missing."""

    def fits(a, b):
        return overlap(*((k.x, k.y, float(k.width), float(k.height), 0.0) for k in (a, b))) > 0.7

    boxes = (next((own for own in saved.boxes if fits(own, box)), box) for box in truth.boxes)
    return dataclasses.replace(saved, boxes=tuple(boxes))


def test_correcting_saved_labels_gives_a_better_bank(tmp_path, monkeypatch):
    varied.train_briefly(monkeypatch, 400)
    examples = list(read_examples(DATA / "ssdd/train.csv"))
    with (DATA / "ssdd/train.csv").open() as file:
        paths = list(dict.fromkeys(DATA / "ssdd" / row["image"] for row in csv.DictReader(file)))
    others = [i for i in range(len(examples)) if i % 6]
    (first := train(examples[::6])).save(tmp_path / "first.npz")

    labels = tmp_path / "found.json"
    done = run(
        "detect", tmp_path / "first.npz", *(paths[i] for i in others), "--save-labels", labels
    )
    assert done.returncode == 0 and len(COCO(labels).imgs) == len(others)
    saved = list(read_examples(labels))
    fixed = [corrected(own, examples[i]) for own, i in zip(saved, others, strict=True)]
    assert sum(len(set(a.boxes) & set(b.boxes)) for a, b in zip(saved, fixed, strict=True)) > 20

    varied.train_briefly(monkeypatch, 1000)  # the steps grow with the examples, as by default
    before, after = summary_of(first, "ssdd"), summary_of(train(examples[::6] + fixed), "ssdd")
    assert after.ap50 > max(before.ap50 + 0.03, 0.75)


def test_an_aircraft_is_not_found_again_at_a_second_scale():
    some = list(read_examples(DATA / "nwpu-airplane/train.csv"))[::3]
    pins = QUICK | {"features": "gradient", "cell": 8, "partitions": 2, "delta": 1}
    summary = summary_of(train(some, rotations=(0, 360), **pins), "nwpu-airplane", 15)
    assert summary.recall > 0.5 and summary.false_alarm_causes["duplicate"] <= 2


def test_white_cells_are_found_among_labelled_red_ones():
    bank = train(DATA / "bccd/train.csv", targets=["WBC"], features="channels", network=False)
    assert summary_of(bank, "bccd").recall > 0.9
