"""Boxes from the corners that a labeller drew."""

import math

import numpy as np

_CORNER_SLACK = 0.03  # of a side: files round their corners
_MAX_SKEW = 0.2  # the cosine between two sides: resizing a picture skews its turned boxes


def bounds(points: np.ndarray) -> tuple[float, ...]:
    """Left, top, width and height of the upright box round (n, 2) points."""
    return (*map(float, points.min(0)), *map(float, np.ptp(points, axis=0)))


def fitted_box(points: np.ndarray) -> tuple[tuple[float, ...], float | None]:
    """The box of an outline in pixels, and its angle if the outline is a turned rectangle."""
    if len(points) != 4:
        return bounds(points), None
    first, second = points[1] - points[0], points[2] - points[1]
    if first[0] * second[1] < first[1] * second[0]:  # Ultralytics runs counter-clockwise
        points = points[[2, 1, 0, 3]]
    a, b, c, d = points  # from the object's top left corner, clockwise
    across, down = (b - a + c - d) / 2, (d - a + c - b) / 2
    width, height = math.hypot(*across), math.hypot(*down)
    rectangle = math.hypot(*(a + c - b - d)) <= 1 + _CORNER_SLACK * max(width, height)
    upright = min(abs(across)) < 0.05
    if upright or not rectangle or abs(across @ down) > _MAX_SKEW * width * height:
        return bounds(points), None
    x, y = points.mean(0)
    box = tuple(round(float(v), 2) for v in (x - width / 2, y - height / 2, width, height))
    return box, round(math.degrees(math.atan2(-across[1], across[0])), 2)
