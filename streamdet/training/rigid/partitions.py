"""Splits each class into partitions of like views, and designs one filter for each."""

from dataclasses import dataclass

import numpy as np

from streamdet.bank import Group, Partition
from streamdet.filters import ClassStatistics, design
from streamdet.kernels.windows import unit_filter
from streamdet.training.choices import Choices
from streamdet.training.clusters import clusters
from streamdet.training.rigid.families import Family
from streamdet.training.rigid.stack import Stack
from streamdet.training.sampling import spread

_MOST_CHIPS = 600  # in one filter; its statistics have settled long before


@dataclass(frozen=True, slots=True)
class Views:
    """The chips of one partition, and the shift that aligns each."""

    members: np.ndarray
    shifts: np.ndarray


def split(family: Family, stack: Stack, usable: np.ndarray, count: int) -> list[Views]:
    """Up to `count` partitions of the `usable` chips of each class."""
    found = []
    for members in family.classes.values():
        members = members[usable[members]]
        if family.has_aspects(members) or count >= len(members) or count == 1:
            parts = np.array_split(members, min(count, len(members)))
        else:
            rows = stack.windows(members)[0].reshape(len(members), -1)
            parts = [members[own] for own in clusters(rows, count)]
        for part in parts:
            part = spread(part, _MOST_CHIPS)
            found.append(Views(part, stack.align(part)))
    return found


def design_group(
    family: Family, stack: Stack, views: list[Views], clutter: ClassStatistics, choices: Choices
) -> Group:
    """A group of upright filters with no verifier, searched exhaustively."""
    filters, masks, partitions = [], [], []
    for part in views:
        windows, present = stack.windows(part.members, part.shifts)
        seen = present.mean(axis=0)
        mask = seen >= 0.5 * seen.max()
        h = design(choices.filter, ClassStatistics(windows), clutter, choices.gamma, choices.delta)
        filters.append(unit_filter(h, mask))
        masks.append(mask)
        partitions.append(_describe(family, stack, part))
    scales = family.poses(stack.features, max(stack.rows, stack.cols))[1]
    return Group(
        features=stack.features,
        partitions=tuple(partitions),
        filters=np.array(filters),
        masks=np.array(masks),
        scales=scales,
    )


def _describe(family: Family, stack: Stack, part: Views) -> Partition:
    boxes = [family.chips[i].box for i in part.members]
    sides = np.array([(box.width, box.height) for box in boxes]) / family.sizes[part.members, None]
    width, height = np.median(sides, axis=0)
    offsets = stack.offsets[part.members] - part.shifts[:, ::-1] * stack.features.cell
    offset_x, offset_y = offsets.mean(axis=0)
    aspect = None
    if family.has_aspects(family.classes[boxes[0].label]):
        direction = np.exp(1j * np.radians(family.aspects[part.members])).mean()
        aspect = round(float(np.angle(direction, deg=True)), 6) % 360
    return Partition(
        label=boxes[0].label,
        width=width,
        height=height,
        offset_x=offset_x,
        offset_y=offset_y,
        aspect=aspect,
        examples=len(boxes),
    )
