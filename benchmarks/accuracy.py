"""Accuracy on the test sets of ../shared/data, with banks trained on default settings.

python -m benchmarks.accuracy [--banks DIR] [NAME ...]
"""

import numpy as np

from benchmarks.banks import DATA, KNOWN_TYPES, arguments, bank_for
from streamdet import Detector
from streamdet.evaluation.run import evaluate
from streamdet.labels import read_examples
from streamdet.media import read_image


def detection(bank, labels):
    summary = evaluate(Detector(bank), read_examples(DATA / labels)).summary
    within = next(p.recall for p in summary.operating_points if p.false_alarms_per_frame == 0.1)
    print(
        f"  at the bank's threshold: {summary.found} of {summary.targets} ({summary.recall:.1%}), "
        f"{summary.false_alarms_per_frame:.3f} false alarms a frame\n"
        f"  at most 0.1 false alarms a frame: {within:.1%}; "
        f"at equal error: {summary.recall_at_equal_error:.1%}"
    )


def best_peaks(bank, labels):
    """Each chip's box, and the one best peak in it."""
    detector = Detector(bank)
    return [
        (e.boxes[0], detector.detect(e.pixels, best=1)[0]) for e in read_examples(DATA / labels)
    ]


def recognition(bank, labels, aspects):
    pairs = best_peaks(bank, labels)
    right = sum(box.label == found.label for box, found in pairs)
    passed = sum(box.label == f.label and f.confidence >= bank.threshold for box, f in pairs)
    errors = [abs((f.aspect - b.aspect + 180) % 360 - 180) for b, f in pairs if aspects(b.label)]
    print(
        f"  best peak, right label: {right} of {len(pairs)} ({right / len(pairs):.2%}), {passed} "
        f"at the threshold; median aspect error {np.median(errors):.2f}°"
    )


def sar(bank):
    detection(bank, "sar-scenes/labels.csv")
    # Only these three have measured aspects.
    recognition(bank, "mstar/test.csv", lambda label: label in ("BMP2", "BTR70", "T72"))


def unseen_types(bank):
    pairs = best_peaks(bank, "mstar/test.csv")
    known = np.array([found.confidence for box, found in pairs if box.label in KNOWN_TYPES])
    unseen = np.array([found.confidence for box, found in pairs if box.label not in KNOWN_TYPES])
    print(
        f"  unseen types passed, keeping 90% of the known: "
        f"{(unseen >= np.percentile(known, 10)).mean():.2%}\n"
        f"  at the bank's threshold: {(known >= bank.threshold).mean():.1%} of the known, "
        f"{(unseen >= bank.threshold).mean():.1%} of the unseen"
    )


def clips(bank):
    (example,) = read_examples(DATA / "parts/clips.csv")
    found = Detector(bank).detect(example.pixels)
    print(f"  {len(found)} detections")
    for box in example.boxes:
        near = min(found, key=lambda f, box=box: np.hypot(f.x - box.x, f.y - box.y))
        turn = (near.angle - box.angle + 180) % 360 - 180
        print(f"  off by {np.hypot(near.x - box.x, near.y - box.y):.2f} px and {turn:+.2f}°")


def leds(bank):
    frame = read_image(DATA / "parts/leds.png")
    found = Detector(bank).detect(frame)
    whole = sum(
        f.width / 2 - 1 <= f.x <= frame.shape[1] - f.width / 2
        and f.height / 2 - 1 <= f.y <= frame.shape[0] - f.height / 2
        for f in found
    )
    print(f"  {whole} whole, {len(found) - whole} cut by a border")


JOBS = {
    "sar": sar,
    "sar-three": unseen_types,
    "cars": lambda bank: detection(bank, "uiuc-cars/test.csv"),
    "horse": lambda bank: detection(bank, "thermal-horse/test.csv"),
    "coil": lambda bank: recognition(bank, "coil-20/test.csv", lambda label: True),
    "clip": clips,
    "led": leds,
}

if __name__ == "__main__":
    options = arguments(__doc__, JOBS)
    for name in options.names:
        print(name, flush=True)
        JOBS[name](bank_for(name, options.banks))
