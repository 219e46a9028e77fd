"""A group's filters at every angle that it searches."""

from typing import NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.detection.windows import cut, unit_filter


class TurnedFilters(NamedTuple):
    """Filter a · partitions + p is partition p at angle a. The window holds every angle."""

    filters: np.ndarray  # (count, channels, rows, cols)
    masks: np.ndarray  # (count, rows, cols)
    upright: tuple[int, int]  # the window's size before turning


def turn_filters(group: Group) -> TurnedFilters:
    count, channels, height, width = group.filters.shape
    if not group.settings.turns:
        return TurnedFilters(group.filters, group.masks, (height, width))
    angles = group.settings.angles
    cos, sin = np.abs(np.cos(np.radians(angles))), np.abs(np.sin(np.radians(angles)))
    # Growing by whole cells on both sides keeps the centre on the same grid.
    rows = height + 2 * max(0, round(((height * cos + width * sin).max() - height) / 2))
    cols = width + 2 * max(0, round(((width * cos + height * sin).max() - width) / 2))
    filters = np.empty((len(angles) * count, channels, rows, cols), np.float32)
    masks = np.empty((len(filters), rows, cols), np.bool_)
    for k, (h, mask) in enumerate(zip(filters, masks, strict=True)):
        a, p = divmod(k, count)
        centre = (height - 1) / 2, (width - 1) / 2
        cut(group.filters[p], group.masks[p], *centre, -angles[a], h, mask)
        h[:] = unit_filter(h, mask)
    return TurnedFilters(filters, masks, (height, width))


def neighbours(degrees: list[float], widest_gap: float) -> list[tuple[int, int]]:
    """For each of `degrees`, the indices of the next below and above round the circle, or -1."""
    order = sorted(range(len(degrees)), key=lambda i: degrees[i] % 360)
    found = [[-1, -1] for _ in degrees]
    for below, above in zip(order, order[1:] + order[:1], strict=True):
        if 0 < (degrees[above] - degrees[below]) % 360 <= widest_gap:
            found[below][1], found[above][0] = above, below
    return [(below, above) for below, above in found]
