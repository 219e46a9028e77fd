"""The banks that the benchmarks use, trained from ../shared/data with no tuning options."""

import argparse
import time
from pathlib import Path

from streamdet import Bank, train
from streamdet.labels import read_examples

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
KNOWN_TYPES = ("BMP2", "BTR60", "T72")


def _vehicles(labels=None):
    examples = read_examples(DATA / "mstar/train.csv")
    chosen = (e for e in examples if labels is None or e.boxes[0].label in labels)
    return train(chosen, clutter=DATA / "sar-clutter")


RECIPES = {
    "sar": _vehicles,
    "sar-three": lambda: _vehicles(KNOWN_TYPES),
    "sar-one": lambda: _vehicles(["T72"]),
    "cars": lambda: train(DATA / "uiuc-cars/train.csv"),
    "horse": lambda: train(DATA / "thermal-horse/train.csv"),
    "coil": lambda: train(DATA / "coil-20/train.csv"),
    "clip": lambda: train(DATA / "parts/clip.png", rotations=(0, 360)),
    "led": lambda: train(DATA / "parts/led.png"),
}


def bank_for(name, folder):
    """The bank kept in `folder`, or else a new one, which is then kept there."""
    path = folder / f"{name}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        RECIPES[name]().save(path)
        print(f"  trained in {time.perf_counter() - start:.0f} s", flush=True)
    return Bank.load(path)


def arguments(doc, jobs):
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--banks", type=Path, default=Path("build/banks"))
    parser.add_argument("names", nargs="*", default=list(jobs), help=", ".join(jobs))
    return parser.parse_args()
