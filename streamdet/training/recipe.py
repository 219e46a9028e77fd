"""What every recipe is given, and what it returns. A recipe is one way to build groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from streamdet.bank import Group

Range = tuple[float, float]
Tell = Callable[[str, float], None]  # what is being done, and how far that is from 0 to 1


def part_of(tell: Tell, start: float, stop: float) -> Tell:
    """For a step that takes the whole from `start` to `stop`."""
    return lambda doing, done: tell(doing, start + done * (stop - start))


@dataclass(frozen=True)
class Options:
    """What the user asked for. None leaves a thing to training."""

    false_alarms: float | None = None
    rotations: Range | None = None
    scales: Range | None = None
    any_polarity: bool = False
    network: bool = True
    pins: dict[str, Any] = field(default_factory=dict)  # fields of `Choices`


@dataclass(frozen=True)
class Trained:
    group: Group
    level: float  # its threshold, as a logit
    # Plain JSON. "labels" counts each class's examples, "facts" holds [heading, text] pairs to
    # show, and "warnings" holds sentences.
    report: dict[str, Any]
    # The same recipe, fitted without a fold of pictures. With none, `group` has to do.
    held_out: dict[int, Group] = field(default_factory=dict)
    rate: float | None = None  # the false alarms a frame that `level` stands for, if not as asked


def at_one_level(trained: Sequence[Trained], fold: int | None = None) -> tuple[list[Group], float]:
    """The groups, with their logits moved so that one threshold serves all; and that threshold."""
    level = min(max(fmean(each.level for each in trained), -20), 20)
    groups = []
    for each in trained:
        group = each.group if fold is None else each.held_out.get(fold, each.group)
        borderline = None if group.decision.borderline is None else level
        bias = group.decision.bias + level - each.level
        groups.append(group.but(decision=group.decision.but(bias=bias, borderline=borderline)))
    return groups, level
