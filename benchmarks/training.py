"""Time and peak memory of `streamdet train`, and how they grow with the examples.

python -m benchmarks.training [NAME ...]
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from benchmarks.banks import DATA, arguments
from streamdet.labels import read_examples


def measure(title, *words, env=None):
    start = time.perf_counter()
    command = [sys.executable, "-m", "streamdet", "train", *map(str, words), "-o", "bank.npz"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | (env or {}), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{title} failed"
    print(
        f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB", flush=True
    )


def vehicles(step, copies):
    with (DATA / "mstar/train.csv").open() as file:
        rows = list(csv.DictReader(file))[::step]
    with open("labels.csv", "w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        for copy in range(copies):  # a link for each, since one picture is read only once
            for i, row in enumerate(rows):
                link = Path(f"{step}-{copies}-{copy}-{i}.jpeg")
                link.symlink_to(DATA / "mstar" / row["image"])
                writer.writerow(row | {"image": link})
    measure(f"{len(rows) * copies} SAR chips", "labels.csv", "--clutter", DATA / "sar-clutter")


def scenes(name, copies):
    """Each copy of a picture is a few pixels narrower, so that none is a repeat."""
    rows = []
    for copy in range(copies):
        for i, example in enumerate(read_examples(DATA / name / "train.csv")):
            cv2.imwrite(path := f"{name}-{copy}-{i}.png", example.pixels[:, : -1 - copy])
            rows += [(path, b.label, b.left, b.top, b.width, b.height) for b in example.boxes]
    with open("labels.csv", "w") as file:
        csv.writer(file).writerows([("image", "label", "left", "top", "width", "height"), *rows])
    measure(f"{name}, {copies} times over", "labels.csv")


def templates():
    clip = DATA / "parts/clip.png", "--rotations", "0:360"
    measure("clip.png, first run, compiling", *clip, env={"NUMBA_CACHE_DIR": os.getcwd()})
    measure("clip.png at all rotations", *clip)
    measure("clip.png at all rotations and 0.8:1.25", *clip, "--scales", "0.8:1.25")


JOBS = {
    "templates": templates,
    "chips": lambda: [vehicles(step, copies) for step, copies in ((10, 1), (1, 1), (1, 10))],
    "scenes": lambda: scenes("ssdd", 1),
    "scenes-tenfold": lambda: scenes("ssdd", 10),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for job in arguments(__doc__, JOBS).names:
            JOBS[job]()
