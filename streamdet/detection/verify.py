"""The verify stage: each verifier in turn, and the fusion of their scores."""

import math

import numpy as np

from streamdet.bank import Gate, Group
from streamdet.detection.effort import Budget, Effort, allowance
from streamdet.features.pyramid import Pyramid
from streamdet.kernels.jit import kernel
from streamdet.peaks import Wanted


class Verifiers:
    def __init__(self, group: Group) -> None:
        self._decision = decision = group.decision
        self.scorers = [verifier.scorer(group.windows) for verifier in group.verifiers]
        self._weights = np.array(decision.weights)
        self._gate_weights = np.array(decision.gate.weights if decision.gate else ())

    def __call__(self, pyramid: Pyramid, peaks: np.ndarray, wanted: Wanted, effort: Effort) -> None:
        """Set the verifiers' scores and the logit of each peak that is worth it."""
        peaks["logit"] = -np.inf
        chosen = (peaks["score"] >= wanted.min_score).nonzero()[0]
        gate = self._decision.gate
        for slot in range(len(self.scorers) - bool(gate)):
            chosen = self._score(slot, pyramid, peaks, chosen)
        if gate:
            self._through_gate(gate, pyramid, peaks, chosen, wanted, effort)
        else:
            self._decide(peaks, chosen)

    def _score(
        self, slot: int, pyramid: Pyramid, peaks: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray:
        """Returns those of `chosen` that the verifier did not reject outright."""
        if not len(chosen):
            return chosen
        scores = self.scorers[slot](pyramid, peaks, chosen)
        chosen = chosen[kept := np.isfinite(scores)]
        peaks["verifier_scores"][chosen, slot] = scores[kept]
        return chosen

    def _decide(self, peaks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        logits = peaks["logit"][chosen] = fuse(peaks, chosen, self._weights) + self._decision.bias
        return logits

    def _through_gate(
        self,
        gate: Gate,
        pyramid: Pyramid,
        peaks: np.ndarray,
        chosen: np.ndarray,
        wanted: Wanted,
        effort: Effort,
    ) -> None:
        merit = fuse(peaks, chosen, self._gate_weights)
        passing = np.flatnonzero(merit >= gate.floor + wanted.lowered)
        queue = chosen[passing[(-merit[passing]).argsort(kind="stable")]]
        most = allowance(gate.most, pyramid.shape)
        queue = spaced(peaks, queue, gate.spacing, most + 1)
        first = max(allowance(gate.first, pyramid.shape), wanted.keep or 0)
        first += int(np.count_nonzero(fuse(peaks, queue, self._gate_weights) > gate.strong))
        budget = Budget(first, gate.per_find, most, len(queue))
        # A caller who ignores the threshold still means objects by "finds".
        level = wanted.min_logit if wanted.min_logit > -math.inf else self._decision.borderline or 0
        for which in budget:
            scored = self._score(len(self.scorers) - 1, pyramid, peaks, queue[which])
            budget.finds += int(np.count_nonzero(self._decide(peaks, scored) >= level))
        effort.truncated |= budget.done == most < len(queue)


@kernel
def fuse(peaks: np.ndarray, chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of each chosen peak's first scores, starting with the MACH filter's."""
    sums = np.empty(len(chosen))
    for i in range(len(chosen)):
        peak = peaks[chosen[i]]
        sums[i] = weights[0] * peak.score
        for slot in range(len(weights) - 1):
            sums[i] += weights[slot + 1] * peak.verifier_scores[slot]
    return sums


@kernel
def spaced(peaks: np.ndarray, ranked: np.ndarray, most_overlap: float, limit: int) -> np.ndarray:
    """The first `limit` of the indices `ranked` that no earlier one of them overlaps by more.

    It is suppression for many rough peaks: boxes count as upright, and are compared in vectors.
    """
    kept, count = np.empty(min(limit, len(ranked)), np.int64), 0
    boxes, zero = np.empty((5, len(kept)), np.float32), np.float32(0)
    lefts, tops, rights, bottoms, areas = boxes[0], boxes[1], boxes[2], boxes[3], boxes[4]
    share = np.float32(most_overlap / (1 + most_overlap))  # of the sum of two areas
    for i in ranked:
        if count == len(kept):
            break
        peak = peaks[i]
        left, right = np.float32(peak.x - peak.width / 2), np.float32(peak.x + peak.width / 2)
        top, bottom = np.float32(peak.y - peak.height / 2), np.float32(peak.y + peak.height / 2)
        area, hidden = (right - left) * (bottom - top), np.int32(0)
        for k in range(count if most_overlap < 1 else 0):
            wide = (right if right < rights[k] else rights[k]) - (
                left if left > lefts[k] else lefts[k]
            )
            tall = (bottom if bottom < bottoms[k] else bottoms[k]) - (
                top if top > tops[k] else tops[k]
            )
            hidden = np.int32(hidden + ((wide > zero) & (wide * tall > share * (area + areas[k]))))
        if not hidden:
            lefts[count], tops[count], rights[count], bottoms[count] = left, top, right, bottom
            kept[count], areas[count] = i, area
            count += 1
    return kept[:count]
