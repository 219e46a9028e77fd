"""COCO's average precision against pycocotools, regions to ignore, and familiar pictures."""

import dataclasses

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from streamdet import Detection, Detector
from streamdet.evaluation.figures import summarise
from streamdet.evaluation.matching import match
from streamdet.evaluation.run import evaluate, fingerprint
from streamdet.labels import Box, Example
from tests import scenes

LABELS = ("a", "b", "absent")


def reference(frames):
    def entry(image, category, box, **more):
        bbox = [box.x - box.width / 2, box.y - box.height / 2, box.width, box.height]
        return {"image_id": image, "category_id": category, "bbox": bbox, "area": 99, **more}

    truth, found = [], []
    for i, (boxes, ignored, detections) in enumerate(frames):
        truth += [entry(i, LABELS.index(b.label), b, iscrowd=0) for b in boxes]
        truth += [entry(i, k, b, iscrowd=1) for b in ignored for k in range(len(LABELS))]
        found += [entry(i, LABELS.index(d.label), d, score=d.confidence) for d in detections]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(frames))],
        "categories": [{"id": k} for k in range(len(LABELS))],
        "annotations": [{**each, "id": n} for n, each in enumerate(truth, 1)],
    }
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(found), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    return judge.stats[1], judge.stats[0]


@pytest.mark.parametrize("seed", range(4))
def test_ap50_and_ap50_95_match_pycocotools(seed):
    rng = np.random.default_rng(seed)

    def box(labels):
        return Box(str(rng.choice(labels)), *rng.uniform((0, 0, 10, 10), (90, 70, 40, 30)))

    def near(b):
        values = rng.normal((b.x, b.y, b.width, b.height), 1.5)
        return Detection(b.label, *values, confidence=rng.random(), score=1)

    frames = []
    for i in range(12):
        boxes = [box(LABELS[:2]) for _ in range(rng.integers(6))]
        ignored = [Box("", 0, 0, 60, 50)] * (i % 3 == 0)
        strays = [box(LABELS) for _ in range(400 if i == 5 else 3)]
        frames.append((boxes, ignored, [near(b) for b in boxes[1:] + boxes[2:] + strays]))
    summary = summarise([match(d, b, LABELS, i) for b, i, d in frames], LABELS, 0.5)
    assert 0.01 < summary.ap50_95 < summary.ap50 < 1
    assert (summary.ap50, summary.ap50_95) == pytest.approx(reference(frames), abs=1e-9)


def test_a_region_to_ignore_holds_no_false_alarm_but_its_boxes_count(bank):
    pixels = scenes.scene([("alpha", 11, 70), ("beta", 97, 22)])
    boxes, whole = (Box("alpha", 11, 70, scenes.COLS, scenes.ROWS),), Box("", 0, 0, 160, 120)
    for ignored, alarms in (((), 1), ((whole,), 0)):
        summary = evaluate(Detector(bank), [Example("a", pixels, boxes, ignored=ignored)]).summary
        assert (summary.found, summary.targets, summary.false_alarms) == (1, 1, alarms)


def test_pictures_that_the_bank_was_trained_on_are_pointed_out(bank):
    examples = list(scenes.examples(count=3))
    knowing = dataclasses.replace(bank, report={"pictures": [fingerprint(examples[1].pixels)]})
    assert "trained on 1 of these 3" in evaluate(Detector(knowing), examples).cautions[0]
    assert not any(
        "trained on" in note for note in evaluate(Detector(knowing), examples[2:]).cautions
    )
