"""Labelled pictures, whatever file format they came from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Box:
    """One labelled object. Its size is that of the box before it is turned by `angle`."""

    label: str
    left: float
    top: float
    width: float
    height: float
    aspect: float | None = None
    angle: float | None = None
    place: str = ""  # for messages, such as "train.csv row 7"

    @property
    def x(self) -> float:
        return self.left + (self.width - 1) / 2

    @property
    def y(self) -> float:
        return self.top + (self.height - 1) / 2


@dataclass(frozen=True, slots=True)
class Example:
    """A picture and every object in it. With no boxes, it is clutter."""

    name: str
    pixels: np.ndarray  # (rows, cols), or (rows, cols, 3) in BGR order, at the file's own depth
    boxes: tuple[Box, ...] = ()
    alpha: np.ndarray | None = None  # (rows, cols) float32 in [0, 1]; None when opaque
