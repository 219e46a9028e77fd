"""The threshold, from the logits of held-out targets and false alarms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

DEFAULT_RATE = 0.05
NOTHING = -1e3  # the logit of a target that was never found
# The rate asked for is a ceiling, and its estimate rests on a few peaks, so aim below it.
_RATE_AIMED_AT = 0.5
# With room between the worst clutter and the worst target, the threshold takes this part of it.
# New frames hold harder clutter than the training frames, and new targets score lower.
_ROOM_TAKEN, _MOST_ROOM_TAKEN = 0.3, 0.8
_LITTLE = 0.025  # of F1, that the default rate may cost
_PRIOR_TARGETS = 20  # held-out targets that count for as much as a network's own even odds


class Alarms(NamedTuple):
    """False alarms from one source. The rate must hold on each source by itself."""

    logits: np.ndarray
    frames: float  # how much was searched
    made_up: bool = False


class Threshold(NamedTuple):
    level: float  # as a logit
    rate: float  # the false alarms a frame that it stands for
    balanced: bool = False  # whether it weighs misses against false alarms instead of a rate


def choose_threshold(
    targets: np.ndarray,
    sources: Sequence[Alarms],
    rate: float | None,
    targets_a_frame: float,
    knows_objects: bool,
    true_odds: bool = False,
) -> Threshold:
    """For `rate` or, if that is None and the default costs too much recall, for the best F1.

    `targets` has a logit for every one. `knows_objects` says whether other objects were among the
    negatives, in which case even odds are the border between a target and an unknown object.
    With `true_odds` and no `rate`, the fewer the targets, the nearer it stays to even odds.
    """
    level = _level_for(rate or DEFAULT_RATE, targets, sources, knows_objects)
    found = targets[targets > NOTHING]
    if rate is not None or not len(found):
        return Threshold(level, rate or DEFAULT_RATE)
    # Counts are softened, so that the choice does not hang on one target.
    softness = 0.1 * float(np.ptp(np.percentile(found, [10, 90]))) + 1e-3
    levels = np.linspace(min(found.min() - 3 * softness, level), level, 100)

    def passing(logits: np.ndarray, levels: np.ndarray) -> np.ndarray:
        near = logits[logits > levels[0] - 9 * softness]
        return expit((near - levels[:, None]) / softness).sum(axis=1)

    def alarms(levels: np.ndarray) -> np.ndarray:
        return np.max([0 * levels, *(passing(s.logits, levels) / s.frames for s in sources)], 0)

    hits = passing(found, levels) / len(targets) * targets_a_frame
    f1 = 2 * hits / (targets_a_frame + hits + alarms(levels))
    balanced = bool(f1.max() - f1[-1] > _LITTLE)
    chosen = float(levels[f1.argmax()]) if balanced else level
    if true_odds:
        chosen *= len(targets) / (len(targets) + _PRIOR_TARGETS)
    if chosen >= level:
        return Threshold(chosen, DEFAULT_RATE)
    seen = float(alarms(np.array([chosen]))[0])
    return Threshold(chosen, max(seen, DEFAULT_RATE), balanced or seen > DEFAULT_RATE)


def _level_for(
    rate: float, targets: np.ndarray, sources: Sequence[Alarms], knows_objects: bool
) -> float:
    found = targets[targets > NOTHING]
    weakest, weak = np.percentile(found, [2, 10]) if len(found) else (NOTHING, np.inf)
    level = NOTHING
    for logits, frames, made_up in sources:
        # What is only guessed, past the worst clutter seen, may not cost many targets.
        count = max(_RATE_AIMED_AT * rate * frames, 0.5 * made_up)
        seen = NOTHING if made_up else logits.max(initial=NOTHING)
        level = max(level, min(tail_level(logits, count), max(seen, weak)))
    level = level if level > NOTHING else weakest - 1
    room, most = max(weakest - level, 0), _MOST_ROOM_TAKEN if knows_objects else _ROOM_TAKEN
    return float(np.clip(np.clip(0, level + _ROOM_TAKEN * room, level + most * room), -20, 20))


def tail_level(logits: np.ndarray, count: float) -> float:
    """The level that `count` of such logits are expected to pass. It may be a fraction of one.

    The tail is taken to be exponential, which errs high for one that is Gaussian.
    """
    ordered = np.sort(logits[logits > NOTHING])[::-1]
    used = min(len(ordered) - 1, max(20, math.ceil(2 * count)))
    if used < 1:
        return float(ordered.max(initial=NOTHING))
    excess = ordered[:used].mean() - ordered[used]
    return float(ordered[used] + excess * math.log(used / count))
