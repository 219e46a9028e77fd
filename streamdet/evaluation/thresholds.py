"""Which thresholds to offer, and what each really gives.

The search does less work at a higher threshold, so a curve only suggests one. The figures come
from a search at that very value.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal

from streamdet.evaluation.curves import Curve

_RATES = (0.0, 0.01, 0.1, 1.0)
_MOST_ROUNDS = 3  # each reads every picture again

# For each threshold, the curve of the detections that a search at it reports.
Search = Callable[[Collection[float]], dict[float, Curve]]


@dataclass(frozen=True)
class Setting:
    """What one `min_confidence` gives."""

    min_confidence: float
    current: bool
    found: int
    recall: float | None
    false_alarms: int
    false_alarms_per_frame: float


@dataclass(frozen=True)
class OperatingPoint:
    """The setting with the best recall within a false-alarm rate; no threshold if none has any."""

    false_alarms_per_frame: float
    recall: float | None
    threshold: float | None
    found: int
    false_alarms: int


def suggested(counts: Curve, threshold: float) -> list[Setting]:
    """Read off the curve, which is exact for a detector whose work ignores the threshold."""
    others = {_within(counts, rate) for rate in _rates(counts)} - {None, threshold}
    current = replace(_setting(counts, threshold), current=True)
    return _worth_offering([current, *(_setting(counts, t) for t in others if t)], counts)


def measured(counts: Curve, threshold: float, search: Search | None) -> list[Setting]:
    """The current setting, at which `counts` is exact, and the best others that `search` finds."""
    current = _setting(counts, threshold)
    tried = {threshold: counts}
    short = _shortest(counts, counts.index(threshold), threshold, digits=3)
    wishes = {rate: _within(counts, rate) for rate in _rates(counts)}
    for _ in range(_MOST_ROUNDS):
        new = {t for t in (short, *wishes.values()) if t is not None} - tried.keys()
        if not (new and search):
            break
        tried |= search(new)
        # A search that gave other figures than were hoped for suggests a higher threshold.
        for rate, t in wishes.items():
            if t and _setting(tried[t], t) != _setting(counts, t):
                wishes[rate] = _within(tried[t], rate)
    settings = {t: _setting(own, t) for t, own in tried.items()}
    if short in settings and _counts(settings[short]) == _counts(current):
        current = settings[short]
    return _worth_offering([replace(current, current=True), *settings.values()], counts)


def operating_points(settings: Sequence[Setting], counts: Curve) -> list[OperatingPoint]:
    return [
        OperatingPoint(rate, best.recall, best.min_confidence, *_counts(best))
        if (best := _best(settings, rate))
        else OperatingPoint(rate, 0.0 if counts.targets else None, None, 0, 0)
        for rate in _rates(counts)
    ]


def _rates(counts: Curve) -> list[float]:
    """A rate below one in all these frames cannot be told from none."""
    return [rate for rate in _RATES if rate == 0 or rate * counts.frames >= 1]


def _setting(counts: Curve, threshold: float) -> Setting:
    at = counts.index(threshold)
    return Setting(
        min_confidence=float(threshold),
        current=False,
        found=int(counts.hits[at]),
        recall=float(counts.recall[at]) if counts.targets else None,
        false_alarms=int(counts.false_alarms[at]),
        false_alarms_per_frame=float(counts.false_alarms_per_frame[at]),
    )


def _counts(setting: Setting) -> tuple[int, int]:
    return setting.found, setting.false_alarms


def _best(settings: Sequence[Setting], rate: float) -> Setting | None:
    within = [s for s in settings if s.found and s.false_alarms_per_frame <= rate]
    return max(
        within, key=lambda s: (s.found, -s.false_alarms, s.current, s.min_confidence), default=None
    )


def _worth_offering(settings: Sequence[Setting], counts: Curve) -> list[Setting]:
    best = {_best(settings, rate) for rate in _rates(counts)}
    return sorted((s for s in settings if s.current or s in best), key=lambda s: -s.min_confidence)


def _within(counts: Curve, rate: float) -> float | None:
    at = counts.index_within(rate)
    return _shortest(counts, at, float(counts.thresholds[at]), digits=2) if at else None


def _shortest(counts: Curve, at: int, highest: float, digits: int) -> float:
    """The number with the fewest decimals, up to `highest`, that passes no more than point `at`."""
    below = float(counts.thresholds[at + 1]) if at + 1 < len(counts.thresholds) else 0.0
    # A confidence of exactly 1 is a rounded one, and would not pass a threshold of 1.
    exact = Decimal(repr(min(highest, math.nextafter(1, 0)) if at else highest))
    for places in range(digits, 25):
        value = float(exact.quantize(Decimal(1).scaleb(-places), ROUND_FLOOR))
        if value > below:
            return value
    return highest
