"""A made-up overhead sensor: vehicles that drive and turn among bushes and rocks.

A frame depends only on the seed and its index, and comes with the truth about it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from streamdet.labels import Box, Example

TARGETS = ("plane", "tank", "truck")
CONFUSERS = ("bus", "tractor")
SHAPE = (512, 640)
BOX_SIZE = 56  # holds every object at any heading, with its shadow

_CANVAS = 64
_NOISE_LEVELS = 7.0
_SHADOW_OFFSET = 3  # pixels right and down, whatever the heading: so it is aspect, not rotation

# Rectangles (back, left, front, right, grey level), in pixels from the centre, nose to the right.
_PARTS = {
    "plane": [
        (-22, -3, 23, 3, 215),
        (-2, -22, 7, 22, 195),
        (-22, -9, -17, 9, 195),
        (7, -12, 12, -8, 70),
        (7, 8, 12, 12, 70),
    ],
    "tank": [
        (-19, -13, 15, 13, 50),
        (-17, -8, 13, 8, 160),
        (-9, -6, 3, 6, 230),
        (3, -1, 25, 1, 230),
    ],
    "truck": [(-22, -9, 8, 9, 205), (8, -4, 12, 4, 40), (12, -8, 22, 8, 170), (16, -7, 19, 7, 55)],
    "bus": [(-23, -7, 23, 7, 190), (-15, -3, -9, 3, 80), (-3, -3, 3, 3, 80), (9, -3, 15, 3, 80)],
    "tractor": [
        (-16, -14, -2, 14, 45),
        (9, -10, 16, 10, 45),
        (-14, -7, 0, 7, 215),
        (0, -4, 18, 4, 165),
    ],
}

Route = Callable[[float], tuple[float, float]]  # frame index to (x, y)


@dataclass(frozen=True, slots=True)
class Actor:
    label: str
    route: Route

    def box(self, index: int) -> Box:
        """Where it is in frame `index`. It faces the way that it moves."""
        (x, y), (next_x, next_y) = self.route(index), self.route(index + 0.01)
        return _box(self.label, x, y, math.degrees(math.atan2(y - next_y, next_x - x)) % 360)


class Simulator:
    """8-bit frames of SHAPE. By default four targets and two confusers drive loops, apart."""

    def __init__(self, seed: int = 0, actors: list[Actor] | None = None) -> None:
        rng = np.random.default_rng([seed, 0])
        self._seed = seed
        self._background = _background(rng, SHAPE)
        # Each frame takes its noise from a random window of this, which is far cheaper than fresh.
        self._noise = _noise(rng, (2 * SHAPE[0], 2 * SHAPE[1]))
        self.actors = _loops(rng) if actors is None else actors

    def truth(self, index: int) -> tuple[Box, ...]:
        """The box of each actor, confusers too, in the order of `actors`."""
        return tuple(actor.box(index) for actor in self.actors)

    def frame(self, index: int) -> np.ndarray:
        scene = self._background.copy()
        for box in self.truth(index):
            _paint(scene, box)
        top, left = np.random.default_rng([self._seed, 1, index]).integers(SHAPE)
        return _expose(scene, self._noise[top : top + SHAPE[0], left : left + SHAPE[1]])


def crossing_targets() -> list[Actor]:
    """Two tanks and a truck on straight lines, for CROSSING_FRAMES frames.

    The tanks meet at frame 50, where one hides the other. The truck cuts across the first
    around frame 78.
    """
    return [
        Actor("tank", lambda t: (120 + 4 * t, 106 + 3 * t)),
        Actor("tank", lambda t: (120 + 4 * t, 406 - 3 * t)),
        Actor("truck", lambda t: (440, 46 + 4 * t)),
    ]


CROSSING_FRAMES = 100


def training_examples(seed: int = 0, headings: int = 36) -> Iterator[Example]:
    """Pictures of each target at `headings` aspects, and of each confuser at half as many."""
    rng = np.random.default_rng([seed, 2])
    background, side = _background(rng, SHAPE), 96
    for label in (*TARGETS, *CONFUSERS):
        count = headings if label in TARGETS else headings // 2
        for step in range(count):
            top, left = rng.integers(np.subtract(SHAPE, side))
            scene = background[top : top + side, left : left + side].copy()
            box = _box(label, (side - 1) / 2, (side - 1) / 2, 360 * step / count)
            _paint(scene, box)
            yield Example(f"{label} {step}", _expose(scene, _noise(rng, scene.shape)), (box,))


def clutter_frames(seed: int = 0, count: int = 6) -> Iterator[np.ndarray]:
    """Frames with no object, each of other background than any that a Simulator shows."""
    rng = np.random.default_rng([seed, 3])
    for _ in range(count):
        yield _expose(_background(rng, SHAPE), _noise(rng, SHAPE))


def _box(label: str, x: float, y: float, heading: float) -> Box:
    half = (BOX_SIZE - 1) / 2
    return Box(label, x - half, y - half, BOX_SIZE, BOX_SIZE, aspect=heading)


def _loops(rng: np.random.Generator) -> list[Actor]:
    """One actor in each cell of a 3×2 grid, on an ellipse or a figure of eight."""
    width, height = SHAPE[1] / 3, SHAPE[0] / 2

    def loop(cell: int) -> Route:
        x, y = (cell % 3 + 0.5) * width, (cell // 3 + 0.5) * height
        reach_x, reach_y = (width - _CANVAS) / 2 - 2, (height - _CANVAS) / 2 - 2
        rate, phase = rng.choice([-1, 1]) * rng.uniform(0.015, 0.025), rng.uniform(0, math.tau)
        lobes = 1 + cell % 2
        return lambda t: (
            x + reach_x * math.sin(lobes * (rate * t + phase)),
            y + reach_y * math.cos(rate * t + phase),
        )

    labels = ("tank", "bus", "plane", "truck", "tank", "tractor")
    return [Actor(label, loop(cell)) for cell, label in enumerate(labels)]


def _noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) * _NOISE_LEVELS


def _expose(scene: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return cv2.add(scene, noise, dtype=cv2.CV_8U)


def _background(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    rows, cols = shape
    background = np.full(shape, 105, np.float32)
    for grain, levels in ((96, 12), (24, 7), (5, 6)):
        coarse = rng.standard_normal((rows // grain + 2, cols // grain + 2), np.float32)
        background += levels * cv2.resize(coarse, (cols, rows), interpolation=cv2.INTER_CUBIC)
    for _ in range(90):
        x, y, long, short, turn = rng.integers((0, 0, 4, 3, 0), (cols, rows, 13, 7, 180)).tolist()
        level = rng.uniform(50, 80) if rng.random() < 0.6 else rng.uniform(140, 190)
        for shift, grey in ((2, 60.0), (0, level)):
            cv2.ellipse(background, (x + shift, y + shift), (long, short), turn, 0, 360, grey, -1)
    return cv2.GaussianBlur(background, (0, 0), 0.9)


def _sprite(label: str) -> np.ndarray:
    """(rows, cols, 2): grey level times opacity, and opacity."""
    sprite = np.zeros((_CANVAS, _CANVAS, 2), np.float32)
    middle = _CANVAS // 2
    for back, left, front, right, level in _PARTS[label]:
        sprite[middle + left : middle + right, middle + back : middle + front] = level, 1
    return cv2.GaussianBlur(sprite, (0, 0), 0.7)


_SPRITES = {label: _sprite(label) for label in _PARTS}


def _paint(scene: np.ndarray, box: Box) -> None:
    """Draw an object at its sub-pixel place. What lies past the border is cut off."""
    middle = (_CANVAS - 1) / 2
    top, left = max(round(box.y - middle), 0), max(round(box.x - middle), 0)
    patch = scene[top : top + _CANVAS, left : left + _CANVAS]
    if patch.size == 0:
        return
    pose = cv2.getRotationMatrix2D((middle, middle), box.aspect or 0, 1)
    pose[:, 2] += np.array([box.x - middle - left, box.y - middle - top])
    body = cv2.warpAffine(_SPRITES[box.label], pose, patch.shape[::-1])
    shift = _SHADOW_OFFSET
    patch[shift:, shift:] *= 1 - 0.45 * body[:-shift, :-shift, 1]
    patch *= 1 - body[..., 1]
    patch += body[..., 0]
