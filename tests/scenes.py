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
