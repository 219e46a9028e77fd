"""Made-up scenes of objects that differ in size, shape and heading."""

import cv2
import numpy as np

from streamdet.labels import Box, Example

SHAPE = (150, 200)
LABELS = ("blob", "ring")


def example(seed, labels=LABELS):
    """One of each label among streaks."""
    rng = np.random.default_rng(seed)
    frame = 60 + 150 * cv2.GaussianBlur(rng.normal(size=SHAPE), (0, 0), 6)
    for ends in rng.integers(0, SHAPE[::-1], (3, 2, 2)).tolist():
        cv2.line(frame, *ends, rng.uniform(90, 170), 2)
    boxes, strip = [], SHAPE[1] // len(labels)
    for label, k in zip(labels, rng.permutation(len(labels)), strict=True):
        axes = (rng.integers(8, 20) * np.array([1, rng.uniform(0.35, 1)])).round().astype(int)
        turn = rng.uniform(0, np.pi)
        cos, sin = np.cos(turn), np.sin(turn)
        width, height = (round(np.hypot(*axes * way)) for way in ((cos, sin), (sin, cos)))
        x, y = int(k * strip + rng.integers(22, strip - 22)), int(rng.integers(22, SHAPE[0] - 22))
        thickness = 2 if label == "ring" else -1
        cv2.ellipse(
            frame, (x, y), axes.tolist(), np.degrees(turn), 0, 360, rng.uniform(110, 220), thickness
        )
        boxes.append(Box(label, x - width, y - height, 2 * width + 1, 2 * height + 1))
    pixels = (frame + rng.normal(0, 8, SHAPE)).clip(0, 255).astype("u1")
    return Example(f"{seed}.png", pixels, tuple(boxes))


def examples(count, first=0, **options):
    return [example(seed, **options) for seed in range(first, first + count)]


def train_briefly(monkeypatch, steps):
    for name in ("_LEAST_STEPS", "_MOST_STEPS"):
        monkeypatch.setattr(f"streamdet.training.varied.recipe.{name}", steps)
