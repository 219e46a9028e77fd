"""What the experiments share: the data's place, the SAR chips and table printing."""

import csv

import cv2
import numpy as np

from tests.scenes import DATA

# For pixels scaled to [0, 1]. The paper does not give its kernel width; this one was not tuned.
SIGMA = 0.1


def grey(path):
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) / 255


def mstar_chips(label, first_aspect=0):
    """A vehicle's 64 × 64 chips at 17° depression over 180° of aspect, in order of aspect."""
    with (DATA / "mstar" / "train.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["aspect"]))
    return np.array(
        [
            grey(DATA / "mstar" / row["image"])[int(row["top"]) :, int(row["left"]) :][:64, :64]
            for row in rows
            if row["label"] == label and 0 <= float(row["aspect"]) - first_aspect < 180
        ]
    )


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
