"""What the labelled boxes say about the sizes, angles and overlaps to expect."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from streamdet.kernels.boxes import overlap
from streamdet.labels import Box
from streamdet.training.recipe import Range

T = TypeVar("T")
STEADY = 1.15  # boxes whose sizes vary less than this are taken as one size, loosely drawn
_ALIKE = 1.35  # the ratio of widths, or heights, within which two things share a window


def by_size(items: Iterable[T], sides: Callable[[T], Any]) -> list[list[T]]:
    """Sets whose members can share a window."""
    groups: list[list[T]] = []
    for item in items:
        for members in groups:
            table = np.array([sides(each) for each in (*members, item)])
            if (table.max(axis=0) <= _ALIKE * table.min(axis=0)).all():
                members.append(item)
                break
        else:
            groups.append([item])
    return groups


def arc(angles: list[float]) -> Range | None:
    """The shortest arc that holds `angles`; the whole circle if they are spread all round it."""
    ordered = np.unique(np.mod(angles, 360))
    if not ordered.any():
        return None
    gaps = np.diff(ordered, append=ordered[0] + 360)
    # The widest gap among n random angles is about ln(n) / n of the circle.
    if gaps.max() < min(150, 1.5 * 360 * math.log(len(ordered) + 1) / len(ordered)):
        return 0.0, 360.0
    low = float(ordered[(gaps.argmax() + 1) % len(ordered)])
    low -= 360 * (low >= 180)
    return low, low + 360 - float(gaps.max())


def most_overlap(pictures: Iterable[Sequence[Box]]) -> float:
    """The greatest intersection over union of any two boxes in one picture, of its first 100."""
    poses = (
        [(b.x, b.y, float(b.width), float(b.height), float(b.angle or 0)) for b in boxes[:100]]
        for boxes in pictures
    )
    return max((overlap(a, b) for own in poses for a, b in combinations(own, 2)), default=0.0)
