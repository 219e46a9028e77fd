"""A group's filters at every angle that it searches."""

from typing import NamedTuple

import numpy as np

from streamdet.bank import Group
from streamdet.kernels.windows import cut, unit_filter


class TurnedFilters(NamedTuple):
    """Filter a · partitions + p is partition p at angle a. The window holds every angle."""

    filters: np.ndarray  # (count, channels, rows, cols)
    masks: np.ndarray  # (count, rows, cols)
    upright: tuple[int, int]  # the window's size before turning


def turn_filters(group: Group) -> TurnedFilters:
    count, channels, height, width = group.filters.shape
    if not group.turns:
        return TurnedFilters(group.filters, group.masks, (height, width))
    angles = group.angles
    cos, sin = np.abs(np.cos(np.radians(angles))), np.abs(np.sin(np.radians(angles)))
    # Growing by whole cells on both sides keeps the centre on the same grid.
    rows = height + 2 * max(0, round(((height * cos + width * sin).max() - height) / 2))
    cols = width + 2 * max(0, round(((width * cos + height * sin).max() - width) / 2))
    filters = np.empty((len(angles) * count, channels, rows, cols), np.float32)
    masks = np.empty((len(filters), rows, cols), np.bool_)
    mixing = group.features.turning(-np.array(angles))
    for k, (h, mask) in enumerate(zip(filters, masks, strict=True)):
        a, p = divmod(k, count)
        centre = (height - 1) / 2, (width - 1) / 2
        cut(group.filters[p], group.masks[p], *centre, -angles[a], h, mask)
        if mixing is not None:
            h[:] = np.tensordot(mixing[a], h, 1)
        h[:] = unit_filter(h, mask)
    return TurnedFilters(filters, masks, (height, width))
