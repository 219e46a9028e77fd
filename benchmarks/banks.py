"""The banks that the benchmarks use, trained from ../shared/data with no tuning options."""

import argparse
import resource
import time
from functools import partial
from pathlib import Path

from streamdet import Bank, train
from streamdet.labels import read_examples

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
KNOWN_TYPES = ("BMP2", "BTR60", "T72")


def _vehicles(labels=None):
    examples = read_examples(DATA / "mstar/train.csv")
    chosen = (e for e in examples if labels is None or e.boxes[0].label in labels)
    return train(chosen, clutter=DATA / "sar-clutter")


TRAINERS = {
    "sar": _vehicles,
    "sar-three": lambda: _vehicles(KNOWN_TYPES),
    "sar-one": lambda: _vehicles(["T72"]),
    "cars": lambda: train(DATA / "uiuc-cars/train.csv"),
    "horse": lambda: train(DATA / "thermal-horse/train.csv"),
    "coil": lambda: train(DATA / "coil-20/train.csv"),
    "clip": lambda: train(DATA / "parts/clip.png", rotations=(0, 360)),
    "led": lambda: train(DATA / "parts/led.png"),
}

# The sets of real scenes, and the labels to find where that is not all of them.
SCENES = dict.fromkeys(("ssdd", "sirst", "nwpu-airplane", "bccd", "deeppcb"))
SCENES["hituav"] = ("Bicycle", "Car", "Person")


def _scenes(name, step=1, **options):
    examples = list(read_examples(DATA / name / "train.csv"))[::step]
    return train(examples, targets=SCENES[name], **options)


for _name in SCENES:
    TRAINERS[_name] = partial(_scenes, _name)
    TRAINERS[f"{_name}-sixth"] = partial(_scenes, _name, 6)
    TRAINERS[f"{_name}-0.2"] = partial(_scenes, _name, false_alarms=0.2)
    TRAINERS[f"{_name}-plain"] = partial(_scenes, _name, network=False)


def bank_for(name, folder):
    """The bank kept in `folder`, or else a new one, which is then kept there."""
    path = folder / f"{name}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        TRAINERS[name]().save(path)
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
        print(f"  trained in {seconds:.0f} s; {peak.ru_maxrss / 2**20:.1f} GB so far", flush=True)
    return Bank.load(path)


def arguments(doc, jobs):
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--banks", type=Path, default=Path("build/banks"))
    parser.add_argument("names", nargs="*", default=list(jobs), help=", ".join(jobs))
    return parser.parse_args()
