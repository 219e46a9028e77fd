"""What every recipe is given, and what it returns. A recipe is one way to build groups."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from streamdet.bank import Group

Range = tuple[float, float]
Tell = Callable[[str, float], None]  # what is being done, and how far that is from 0 to 1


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
    level: float  # its threshold, as a logit; the bank then moves each group's bias to meet its own
    # Plain JSON. "labels" counts each class's examples, "facts" holds [heading, text] pairs to
    # show beside what the group itself says, and "warnings" holds sentences.
    report: dict[str, Any]
