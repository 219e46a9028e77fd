"""The verify stage: each verifier in turn, and the fusion of their scores."""

import math

import numpy as np

from streamdet.bank import Gate, Group
from streamdet.detection.effort import Effort, allowance
from streamdet.detection.suppress import survivors
from streamdet.features.pyramid import Pyramid
from streamdet.kernels.jit import kernel
from streamdet.peaks import Wanted, pick

_CROWDING = 4  # peaks that are looked through for each that a gate lets in


class Verifiers:
    def __init__(self, group: Group) -> None:
        self._decision = decision = group.decision
        self._scorers = [verifier.scorer(group.windows) for verifier in group.verifiers]
        self._weights = np.array(decision.weights)
        self._gate_weights = np.array(decision.gate.weights if decision.gate else ())

    def __call__(self, pyramid: Pyramid, peaks: np.ndarray, wanted: Wanted, effort: Effort) -> None:
        """Set the verifiers' scores and the logit of each peak that is worth it."""
        peaks["logit"] = -np.inf
        chosen = np.flatnonzero(peaks["score"] >= wanted.min_score)
        gate = self._decision.gate
        for slot in range(len(self._scorers) - bool(gate)):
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
        scores = self._scorers[slot](pyramid, peaks, chosen)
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
        done, stop = 0, max(allowance(gate.first, pyramid.shape), wanted.keep or 0)
        # A caller who ignores the threshold still means objects by "finds".
        level = wanted.min_logit if wanted.min_logit > -math.inf else self._decision.borderline or 0
        boxes = pick(peaks, queue)  # as they are before the verifier moves them
        while done < (end := min(stop, most, len(queue))):
            spaced = survivors(
                boxes, np.arange(min(_CROWDING * end, len(queue))), pyramid.shape, end, gate.spacing
            )
            if len(spaced) <= done:
                break
            scored = self._score(len(self._scorers) - 1, pyramid, peaks, queue[spaced[done:]])
            done = len(spaced)
            stop += gate.per_find * int(np.count_nonzero(self._decide(peaks, scored) >= level))
        effort.truncated |= done == most < len(queue)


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
