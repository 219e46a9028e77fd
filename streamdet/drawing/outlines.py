"""Turned boxes on a picture, with captions that hide none of the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from streamdet.drawing.colours import Colour
from streamdet.drawing.lettering import lettering


class Placed(Protocol):
    """A labelled box or a detection."""

    @property
    def x(self) -> float: ...
    @property
    def y(self) -> float: ...
    @property
    def width(self) -> float: ...
    @property
    def height(self) -> float: ...
    @property
    def angle(self) -> float | None: ...


@dataclass(frozen=True, slots=True)
class Outline:
    points: np.ndarray  # (n, 2): sub-pixel x and y
    colour: Colour
    thickness: int = 1
    caption: str = ""


def corners(box: Placed) -> np.ndarray:
    """The four (x, y) corners of a box turned counter-clockwise on screen, top left first."""
    turn = math.radians(box.angle or 0)
    across = np.array([math.cos(turn), -math.sin(turn)]) * box.width / 2
    down = np.array([math.sin(turn), math.cos(turn)]) * box.height / 2
    centre = np.array([box.x, box.y])
    return centre + np.array([-across - down, across - down, across + down, down - across])


def draw_outlines(picture: np.ndarray, outlines: Sequence[Outline], text_size: int = 11) -> None:
    """Draw in place. The earlier outlines' captions choose first, and one with no room has none."""
    for outline in outlines:
        points = [np.rint(outline.points * 16).astype(np.int32)]
        cv2.polylines(picture, points, True, outline.colour, outline.thickness, cv2.LINE_AA, 4)
    if not any(outline.caption for outline in outlines):
        return
    # At each pixel: 0 if free, the number of the one box that is there, or -1.
    owners = np.zeros(picture.shape[:2], np.int32)
    for number, outline in enumerate(outlines, 1):
        _claim(owners, outline.points, number)
    for number, outline in enumerate(outlines, 1):
        if outline.caption:
            _caption(picture, owners, number, outline, text_size)


def _claim(owners: np.ndarray, points: np.ndarray, number: int) -> None:
    low, high = (np.rint(edge).astype(int).clip(0) for edge in (points.min(0), points.max(0)))
    view = owners[low[1] : high[1], low[0] : high[0]]
    if view.size:
        inside = np.zeros(view.shape, np.uint8)
        cv2.fillConvexPoly(inside, np.rint(points - low).astype(np.int32), 1)
        view[:] = np.where(inside, np.where(view, -1, number), view)


def _caption(
    picture: np.ndarray, owners: np.ndarray, number: int, outline: Outline, size: int
) -> None:
    """Over the box's highest corner, under its lowest, or else just within either."""
    ink = lettering(outline.caption, size)[: picture.shape[0], : picture.shape[1]]
    rows, cols = ink.shape
    x, y = outline.points.round(3).T
    highest, lowest = outline.points[np.lexsort((x, y))[0]], outline.points[np.lexsort((x, -y))[0]]
    for (left, top), rise in ((highest, rows), (lowest, -1), (highest, 0), (lowest, rows)):
        left = int(np.clip(round(left), 0, picture.shape[1] - cols))
        top = int(np.clip(round(top) - rise, 0, picture.shape[0] - rows))
        place = np.s_[top : top + rows, left : left + cols]
        if np.isin(owners[place], (0, number)).all():
            picture[place], owners[place] = (1 - ink[..., None] / 255) * outline.colour, -1
            return
