"""Accuracy on the six real sets of ../shared/data, with banks trained on default settings.

python -m benchmarks.scenes [--banks DIR] [NAME ...]

Beside each is OpenCV's `matchTemplate`, with 24 training crops of twice the box.
"""

import numpy as np

from benchmarks.banks import DATA, SCENES, arguments, bank_for
from benchmarks.peers import crop_matcher
from streamdet import Detector
from streamdet.evaluation.coco import average_precisions
from streamdet.evaluation.curves import curve
from streamdet.evaluation.matching import match
from streamdet.evaluation.run import evaluate
from streamdet.labels import read_examples


def accuracy(name, bank):
    test = DATA / name.removesuffix("-sixth").removesuffix("-0.2").removesuffix("-plain")
    evaluation = evaluate(Detector(bank), iter(read_examples(test / "test.csv")))
    s, counts = evaluation.summary, curve(evaluation.frames, bank.labels)
    f1 = 2 * counts.hits / (counts.targets + counts.hits + counts.false_alarms)
    expected = bank.report["expected"]["all"]
    print(
        f"  {bank.report['recipe']}: AP50 {s.ap50:.3f}, AP50:95 {s.ap50_95:.3f}\n"
        f"  recall {s.recall:.3f}, {s.false_alarms_per_frame:.2f} false alarms a frame; F1 "
        f"{f1[counts.index(bank.threshold)]:.3f}, at the best threshold {f1.max():.3f}\n"
        f"  expected recall {expected['found'] / expected['targets']:.3f}, "
        f"{np.round(expected['interval'], 2)}; {expected['false_alarms_per_frame']:.2f} a frame",
        flush=True,
    )


def template_matching(name):
    labels = SCENES[name] or {
        b.label for e in read_examples(DATA / name / "train.csv") for b in e.boxes
    }
    search = crop_matcher(read_examples(DATA / name / "train.csv"), labels)
    test = read_examples(DATA / name / "test.csv")
    frames = [match(search(example.pixels), example.boxes, labels) for example in test]
    print(f"  matchTemplate: AP50 {average_precisions(frames, labels)[0]:.3f}", flush=True)


if __name__ == "__main__":
    more = ["ssdd-sixth", "nwpu-airplane-sixth", *(f"{name}-peer" for name in SCENES)]
    options = arguments(__doc__, [*SCENES, *more])
    for name in options.names:
        print(name, flush=True)
        if name.endswith("-peer"):
            template_matching(name.removesuffix("-peer"))
        else:
            accuracy(name, bank_for(name, options.banks))
