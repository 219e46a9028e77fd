"""From held-out evidence to a confidence, a threshold, and a measure of how good a group is."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streamdet.bank import Decision
from streamdet.peaks import join
from streamdet.training.rigid.backgrounds import MADE_UP
from streamdet.training.rigid.evidence import AS_SEEN, Evidence

_NOTHING = -1e3  # the logit of a peak that was never found
# Keeps the weights finite when the targets and the rest do not overlap, so that confidences do not
# saturate into ties.
_WEIGHT_DECAY = 3e-3
_FIRST_WEIGHTS = np.array([1.0, 0.5, 0.0])  # of the score, the correntropy and 1, before any fit
# The rate asked for is a ceiling, and its estimate rests on a few peaks, so aim below it.
_RATE_AIMED_AT = 0.5
# With room between the worst clutter and the worst target, the threshold takes this part of it.
# New background holds harder clutter than the training background, and new targets score lower.
_ROOM_TAKEN, _MOST_ROOM_TAKEN = 0.3, 0.8


def _inputs(peaks: np.ndarray) -> np.ndarray:
    return np.column_stack([peaks["score"], peaks["verifier_scores"][:, 0], np.ones(len(peaks))])


def _leaders(groups: list[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best peak of each array that has any, and the best logit of every array."""
    peaks = join(groups)
    logits = _inputs(peaks) @ weights
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = np.lexsort((-logits, owners))
    firsts = order[np.unique(owners[order], return_index=True)[1]]
    best = np.full(len(groups), _NOTHING)
    best[owners[firsts]] = logits[firsts]
    return peaks[firsts], best


def _hardest(peaks: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return peaks[np.argsort(-_inputs(peaks) @ weights, kind="stable")[:count]]


def _fuse(
    positives: np.ndarray, objects: np.ndarray, background: np.ndarray, count: int
) -> np.ndarray:
    """Logistic regression with even odds, and no negative weight: more alike is never worse.

    The negatives are `objects`, and the `count` hardest of `background`. Those depend on the
    weights, so they are picked within the cost, which stays convex.
    """
    count, fixed = min(count, len(background)), len(positives) + len(objects)
    signs = np.repeat([1.0, -1.0], [len(positives), len(objects) + count])
    shares = np.where(signs > 0, 0.5 / len(positives), 0.5 / (len(objects) + count))
    inputs = _inputs(join([positives, objects, _hardest(background, _FIRST_WEIGHTS, count)]))
    centre = shares @ inputs * (1, 1, 0)
    spread = np.sqrt(shares @ np.square(inputs - centre)) + 1e-9
    inputs = (inputs - centre) / spread * signs[:, None]
    pool = (centre - _inputs(background)) / spread

    def cost(w: np.ndarray) -> tuple[float, np.ndarray]:
        if count:
            inputs[fixed:] = pool[np.argpartition(pool @ w, count - 1)[:count]]
        margins, decay = inputs @ w, _WEIGHT_DECAY * w * (1, 1, 0)
        slope = decay - (shares * expit(-margins)) @ inputs
        return shares @ np.logaddexp(0, -margins) + decay @ w / 2, slope

    w = (
        minimize(cost, (1, 0, 0), jac=True, bounds=((0.05, None), (0, None), (None, None))).x
        / spread
    )
    return np.array([w[0], w[1], w[2] - w @ centre])


def tail_level(logits: np.ndarray, count: float) -> float:
    """The level that `count` of such logits are expected to pass. It may be a fraction of one.

    The tail is taken to be exponential, which errs high for one that is Gaussian.
    """
    ordered = np.sort(logits[logits > _NOTHING])[::-1]
    used = min(len(ordered) - 1, max(20, math.ceil(2 * count)))
    if used < 1:
        return float(ordered.max(initial=_NOTHING))
    excess = ordered[:used].mean() - ordered[used]
    return float(ordered[used] + excess * math.log(used / count))


class Scored:
    """Evidence on one scale: the logit of the confidence."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        targets = evidence.targets
        clutter = {source: join(peaks) for source, peaks in evidence.clutter.items()}
        background, count = join(list(clutter.values())), max(30, len(targets) // 2)
        self.weights = _FIRST_WEIGHTS.copy()
        for _ in range(2):  # each object's best peak depends on the weights too
            self.found = _leaders([s.own for s in targets], self.weights)[0]
            others = [s.mistaken for s in targets] + evidence.confusers
            objects = _leaders(others, self.weights)[0]
            if len(self.found) and len(objects) + len(background):
                self.weights = _fuse(self.found, objects, background, count)
        self._negatives = join([objects, _hardest(background, self.weights, count)])
        self._verified = bool(self.found["verifier_scores"].any())
        if not self._verified:
            self.weights[1] = 0
        self.found, self.own = _leaders([s.own for s in targets], self.weights)
        self.mistaken = _leaders([s.mistaken for s in targets], self.weights)[1]
        self.confusers = _leaders(evidence.confusers, self.weights)[1]
        self.clutter = {source: _inputs(peaks) @ self.weights for source, peaks in clutter.items()}

    @property
    def aspect_error(self) -> float | None:
        """The median, in degrees."""
        truth = np.array([s.aspect for s in self.evidence.targets if len(s.own)])
        errors = np.abs((self.found["aspect"] - truth + 180) % 360 - 180)
        errors = errors[np.isfinite(errors)]
        return float(np.median(errors)) if len(errors) else None

    @property
    def loss(self) -> float:
        """The share of targets that lose to clutter or to another label, plus the near things.

        Errors alone would be zero for most good choices, and so could not rank them. Poor
        rejection of unknown objects and a large aspect error add to it.
        """
        if len(self.found) <= len(self.own) / 2:
            return 1.0
        background = np.concatenate([[np.median(self.own) - 1], *self.clutter.values()])
        level = max(
            tail_level(self.confusers, 0.05 * max(len(self.confusers), 1)),
            tail_level(np.concatenate(list(self.clutter.values())), 2),
        )
        unknown = tail_level(self.mistaken, 0.05 * len(self.mistaken))
        softness = 0.1 * max(float(np.median(self.own) - np.median(background)), 1e-3)
        rival = np.maximum(self.mistaken, level)
        missed, unsure = (expit((z - self.own) / softness).mean() for z in (rival, unknown))
        errors = (self.own <= rival).mean()
        return float(errors + missed + 0.2 * unsure + min(self.aspect_error or 0, 15) / 300)

    def calibrate(self, rate: float, frame_area: float, searched: float = 0.0) -> "Calibration":
        """Set the threshold for `rate` false alarms in a frame of `frame_area` pixels.

        A verifier is never shown peaks under `searched`, the score down to which clutter was tried.
        """
        rate *= _RATE_AIMED_AT
        found = self.own[self.own > _NOTHING]
        weakest, weak = np.percentile(found, [2, 10])
        tails = [
            (logits, rate * self.evidence.areas[source] / frame_area, source[0] == MADE_UP)
            for source, logits in self.clutter.items()
        ]
        tails.append((self.confusers, rate * max(len(self.confusers), 1), False))
        level = float(np.min(_inputs(self._negatives) @ self.weights, initial=weakest - 1))
        for logits, count, made_up in tails:
            # What is only guessed, past the worst clutter seen, may not cost many targets.
            count = max(count, 0.5) if made_up else count
            seen = _NOTHING if made_up else logits.max(initial=_NOTHING)
            level = max(level, min(tail_level(logits, count), max(seen, weak)))
        if weakest > level:
            room = weakest - level
            # Where other objects were among the negatives, even odds (a logit of 0) are the
            # border between a target and an unknown object.
            knows_objects = (self.mistaken > _NOTHING).any() or len(self.confusers)
            most = _MOST_ROOM_TAKEN if knows_objects else _ROOM_TAKEN
            level = float(np.clip(0, level + _ROOM_TAKEN * room, level + most * room))

        # Between the negatives and the targets, score and logit rise together along a line.
        high, low = (_inputs(p).sum(axis=0) / max(len(p), 1) for p in (self.found, self._negatives))
        slope = float(np.nan_to_num((high[0] - low[0]) / ((high - low) @ self.weights)))
        slope = max(slope, 0.02)
        # A target is found if any one of its peaks is verified and passes.
        passing = (s.own[_inputs(s.own) @ self.weights >= level] for s in self.evidence.targets)
        accepted = [peaks["score"].max() for peaks in passing if len(peaks)]
        on_line = high[0] + slope * (level - high @ self.weights)
        # A stray weak target may not drag the floor down, for that multiplies the run time.
        lowest, low_end = np.percentile(accepted, [1, 5]) if len(accepted) else (1, 1)
        min_score = min(0.9 * on_line, max(0.95 * lowest, 0.8 * low_end))
        min_score = max(min_score, searched)
        if not self.weights[1]:
            min_score = (level - self.weights[2]) / self.weights[0]
        decision = Decision(
            weights=tuple(self.weights[: 1 + self._verified]),
            bias=self.weights[2],
            min_score=max(min_score, 0.0),
            score_per_logit=slope if self.weights[1] else 1 / self.weights[0],
            borderline=level,
            overlap=self._overlap(level),
        )
        areas = self.evidence.areas.items()
        real = sum(area for (name, view), area in areas if name != MADE_UP and view == AS_SEEN)
        return Calibration(
            decision,
            level,
            recall=float(((self.own >= level) & (self.own > self.mistaken)).mean()),
            right_label=float((self.own > self.mistaken).mean()),
            clutter_frames=real / frame_area,
        )

    def _overlap(self, level: float) -> float:
        """Let objects overlap as far as a target's own side lobes allow."""
        worst = [
            s.ghost_overlaps[_inputs(s.ghosts) @ self.weights >= level]
            for s in self.evidence.targets
        ]
        for limit in (0.5, 0.4, 0.3):
            if np.mean([((seen > 0.15) & (seen <= limit)).any() for seen in worst]) <= 0.005:
                return limit
        return 0.2


@dataclass(frozen=True, slots=True)
class Calibration:
    decision: Decision
    level: float  # the threshold, as a logit
    recall: float  # of held-out targets: found at the threshold, with the right label
    right_label: float  # whatever the threshold
    clutter_frames: float  # how much real background the threshold rests on
