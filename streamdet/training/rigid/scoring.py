"""From held-out evidence to a confidence, a threshold, and a measure of how good a group is."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from streamdet.bank import Decision
from streamdet.peaks import join
from streamdet.training.calibration import NOTHING, Alarms, Threshold, choose_threshold, tail_level
from streamdet.training.fusion import FIRST_WEIGHTS, fit_weights, hardest, scores_of
from streamdet.training.rigid.backgrounds import MADE_UP
from streamdet.training.rigid.evidence import AS_SEEN, Evidence


def _leaders(groups: list[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best peak of each array that has any, and the best logit of every array."""
    peaks = join(groups)
    logits = scores_of(peaks) @ weights
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    order = np.lexsort((-logits, owners))
    firsts = order[np.unique(owners[order], return_index=True)[1]]
    best = np.full(len(groups), NOTHING)
    best[owners[firsts]] = logits[firsts]
    return peaks[firsts], best


class Scored:
    """Evidence on one scale: the logit of the confidence."""

    def __init__(self, evidence: Evidence, verified: bool = True) -> None:
        self.evidence = evidence
        targets = evidence.targets
        clutter = {source: join(peaks) for source, peaks in evidence.clutter.items()}
        background, count = join(list(clutter.values())), max(30, len(targets) // 2)
        self.weights = FIRST_WEIGHTS.copy()
        for _ in range(2):  # each object's best peak depends on the weights too
            self.found = _leaders([s.own for s in targets], self.weights)[0]
            others = [s.mistaken for s in targets] + evidence.confusers
            objects = _leaders(others, self.weights)[0]
            if len(self.found) and len(objects) + len(background):
                self.weights = fit_weights(self.found, objects, background, count)
        self._negatives = join([objects, hardest(background, self.weights, count)])
        self._verified = verified
        if not self._verified:
            self.weights[1] = 0
        self.found, self.own = _leaders([s.own for s in targets], self.weights)
        self.mistaken = _leaders([s.mistaken for s in targets], self.weights)[1]
        self.confusers = _leaders(evidence.confusers, self.weights)[1]
        self.clutter = {
            source: scores_of(peaks) @ self.weights for source, peaks in clutter.items()
        }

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

    def calibrate(
        self, rate: float | None, frame_area: float, searched: float = 0.0
    ) -> "Calibration":
        """Set the threshold for `rate` false alarms in a frame of `frame_area` pixels.

        A verifier is never shown peaks under `searched`, the score down to which clutter was tried.
        Each confuser counts as a frame, and each frame as holding one target.
        """
        sources = [
            Alarms(logits, self.evidence.areas[source] / frame_area, source[0] == MADE_UP)
            for source, logits in self.clutter.items()
        ]
        sources.append(Alarms(self.confusers, max(len(self.confusers), 1)))
        knows_objects = bool((self.mistaken > NOTHING).any() or len(self.confusers))
        threshold = choose_threshold(self.own, sources, rate, 1, knows_objects)
        level = threshold.level

        # Between the negatives and the targets, score and logit rise together along a line.
        high, low = (
            scores_of(p).sum(axis=0) / max(len(p), 1) for p in (self.found, self._negatives)
        )
        slope = float(np.nan_to_num((high[0] - low[0]) / ((high - low) @ self.weights)))
        slope = max(slope, 0.02)
        # A target is found if any one of its peaks is verified and passes.
        passing = (s.own[scores_of(s.own) @ self.weights >= level] for s in self.evidence.targets)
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
            threshold,
            found=(self.own >= level) & (self.own > self.mistaken),
            clutter_frames=real / frame_area,
        )

    def _overlap(self, level: float) -> float:
        """Let objects overlap as far as a target's own side lobes allow."""
        worst = [
            s.ghost_overlaps[scores_of(s.ghosts) @ self.weights >= level]
            for s in self.evidence.targets
        ]
        for limit in (0.5, 0.4, 0.3):
            if np.mean([((seen > 0.15) & (seen <= limit)).any() for seen in worst]) <= 0.005:
                return limit
        return 0.2


@dataclass(frozen=True, slots=True)
class Calibration:
    decision: Decision
    threshold: Threshold
    found: np.ndarray  # of each held-out target: whether at the threshold, with the right label
    clutter_frames: float  # how many frames' worth of real clutter was searched
