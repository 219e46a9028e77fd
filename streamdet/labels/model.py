"""Labelled pictures, whatever file format they came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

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
    """A picture and every object in it. Whatever lies outside all its regions is clutter."""

    name: str
    pixels: np.ndarray  # (rows, cols), or (rows, cols, 3) in BGR order, at the file's own depth
    boxes: tuple[Box, ...] = ()
    alpha: np.ndarray | None = None  # (rows, cols) float32 in [0, 1]; None when opaque
    ignored: tuple[Box, ...] = ()  # regions that are neither object nor clutter; not in `boxes`


@dataclass(frozen=True, slots=True)
class Examples(Iterator[Example]):
    """An iterator that decodes each picture when it is asked for, and knows where they are from."""

    path: Path
    split: str  # such as "train"; empty where the labels have no splits
    files: tuple[Path, ...]  # `path` and every picture
    again: Callable[[], Iterator[Example]]  # reads them afresh, from the first
    _remaining: Iterator[Example]

    def __next__(self) -> Example:
        return next(self._remaining)
