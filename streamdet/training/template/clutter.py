"""Made-up frames, for a template that comes with no picture of what else the sensor sees."""

import math

import cv2
import numpy as np

from streamdet.training.template.patterns import Pattern

_SCRAP = 0.3  # of a template's sides: too little of it to be the object


def made_up(patterns: list[Pattern], side: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Square grey frames: heaped shapes, texture, and scraps of the templates themselves.

    The scraps stand for things of the same make, such as other text or other parts.
    """
    size = math.sqrt(patterns[0].known.size)
    return [
        _shapes(side, size, rng),
        texture((side, side), size, rng),
        _scraps(patterns, side, rng),
    ]


def _shapes(side: int, size: float, rng: np.random.Generator) -> np.ndarray:
    frame = np.full((side, side), 128, np.uint8)
    lengths = np.sort(size * np.exp(rng.uniform(-2.3, 0.7, int(6 * (side / size) ** 2))))[::-1]
    for length in lengths:
        turn = rng.choice([0, 90, rng.uniform(0, 180)])
        box = rng.uniform(0, side, 2).tolist(), (length, length * rng.uniform(0.1, 1)), float(turn)
        shade = int(rng.integers(256))
        if rng.random() < 0.3:
            cv2.ellipse(frame, box, shade, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(frame, cv2.boxPoints(box).astype(np.int32), shade, cv2.LINE_AA)
    return cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 0.8) / 128


def texture(shape: tuple[int, int], size: float, rng: np.random.Generator) -> np.ndarray:
    """Of unit variance, with as much in each octave up to `size` pixels, as photographs have."""
    frame: np.ndarray = np.zeros((2, 2), np.float32)
    for level in range(max(round(math.log2(size)), 0), -1, -1):
        rows, cols = (max(side >> level, 2) for side in shape)
        frame = cv2.resize(frame, (cols, rows), interpolation=cv2.INTER_CUBIC)
        frame += rng.standard_normal((rows, cols), np.float32) * min(0.25 * 2**level, 1)
    return frame / frame.std()


def _scraps(patterns: list[Pattern], side: int, rng: np.random.Generator) -> np.ndarray:
    planes = [pattern.plane(pattern.mix) for pattern in patterns]
    height, width = (max(round(_SCRAP * min(p.shape[k] for p in planes)), 2) for k in (0, 1))
    frame = np.empty((side + height, side + width), np.float32)
    for top in range(0, side, height):
        for left in range(0, side, width):
            plane = planes[rng.integers(len(planes))][
                :: rng.choice([-1, 1]), :: rng.choice([-1, 1])
            ]
            y, x = rng.integers(np.subtract(plane.shape, (height, width)).clip(0) + 1)
            scrap = plane[y : y + height, x : x + width]
            frame[top : top + height, left : left + width] = np.resize(scrap, (height, width))
    return frame[:side, :side].copy()
