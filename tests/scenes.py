"""Small made-up scenes with planted answers, and the place of the real data."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from streamdet.labels import Box, Example

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")

ROWS, COLS = 24, 32
LABELS = ("alpha", "beta")


def pattern(label):
    """The object called `label`: a smooth random texture, ROWS by COLS, around zero."""
    noise = np.random.default_rng(list(label.encode())).normal(size=(ROWS, COLS))
    smooth = cv2.GaussianBlur(noise, (0, 0), 2)
    return (smooth - smooth.mean()) / smooth.std()


def scene(objects=(), shape=(120, 160), seed=0):
    """An 8-bit frame of noise with each (label, left, top) planted in it."""
    frame = np.random.default_rng(seed).normal(120, 8, shape)
    for label, left, top in objects:
        frame[top : top + ROWS, left : left + COLS] += 30 * pattern(label)
    return frame.clip(0, 255).round().astype(np.uint8)


def examples(labels=LABELS, count=8):
    """Training pictures: `count` frames, each with every label once."""
    for i in range(count):
        objects = [(label, 10 + 45 * k + i, 15 + 9 * i) for k, label in enumerate(labels)]
        boxes = tuple(Box(label, left, top, COLS, ROWS) for label, left, top in objects)
        yield Example(f"{i}.png", scene(objects, seed=1000 + i), boxes)


# Settings that spare a test the search for them.
QUICK = {
    "features": "intensity",
    "cell": 1,
    "window": 1.0,
    "partitions": 1,
    "gamma": 1.0,
    "delta": 1000.0,
    "sigma": 1.4,
    "loading": 3.0,
}


def paste(frame, picture, x, y, angle=0.0, scale=1.0, alpha=None):
    """Blend `picture` into the float `frame`, centred at (x, y), turned counter-clockwise."""
    rows, cols = picture.shape[:2]
    centre = (cols - 1) / 2, (rows - 1) / 2
    pose = cv2.getRotationMatrix2D(centre, angle, scale)
    pose[:, 2] += x - centre[0], y - centre[1]
    size = frame.shape[1::-1]
    cover = cv2.warpAffine(np.ones((rows, cols)) if alpha is None else alpha, pose, size)
    moved = cv2.warpAffine(picture.astype(float), pose, size, borderMode=cv2.BORDER_REPLICATE)
    frame += (moved - frame) * (cover[..., None] if frame.ndim == 3 else cover)
    return frame


def places(detections):
    """(label, x, y) to the nearest half pixel, in a fixed order."""
    return sorted((d.label, round(2 * d.x) / 2, round(2 * d.y) / 2) for d in detections)


def centres(objects):
    """What `places` should give for the (label, left, top) planted by `scene`."""
    return sorted(
        (name, left + (COLS - 1) / 2, top + (ROWS - 1) / 2) for name, left, top in objects
    )
