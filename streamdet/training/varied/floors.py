"""From held-out peaks: how to weigh the filters' scores, and which peaks go on to each verifier."""

import math

import numpy as np

from streamdet.bank import Decision, Gate
from streamdet.detection.verify import spaced
from streamdet.training.fusion import fit_weights, scores_of
from streamdet.training.varied.filters import Peaks
from streamdet.training.varied.scenes import Scenes

# Counts are for 640×512 pixels.
MOST_PEAKS = 500  # that the correntropy is shown in a typical frame
_LEAST_CHIPS, _MOST_CHIPS, _CHIPS_A_FIND = 16, 80, 2  # that the network is shown
_CHIP_PRICE = 5e-4  # the share of the targets that one more chip a frame must find
_ON_TARGET = 0.35  # overlap, from which the network can correct a peak's box
_SPACING = 0.45
_FAINTEST = 0.5  # of the median score: allowed for, however alike the training targets are


def choose_floors(frames: list[Peaks], scenes: Scenes, verifiers: int) -> tuple[Decision, Gate]:
    """The decision of the filters alone, and the gate for a network after them."""
    every = Peaks.pooled(frames)
    best = every.peaks[_best_on_targets(every, np.argsort(-every.peaks["logit"], kind="stable"))]
    if not len(best):
        weights = (1.0,) * (1 + verifiers)
        return Decision(weights=weights), Gate(weights=weights)
    fitted = fit_weights(best, best[:0], every.peaks[every.clutter], max(30, 3 * len(best)))
    weights, doubt = tuple(fitted[: 1 + verifiers]), 2 / math.sqrt(len(best))

    targets: list[tuple[float, float]] = []
    crowds, queues = [], []
    for found in (found for found in frames if len(found.peaks)):
        area = max(1, math.prod(scenes.pyramids[found.places["scene"][0]].shape) / (640 * 512))
        scores = np.sort(found.peaks["score"])[::-1]
        crowds.append(scores[count] if (count := round(MOST_PEAKS * area)) < len(scores) else 0)
        merit = scores_of(found.peaks)[:, :2] @ fitted[:2]
        queue = spaced(found.peaks, np.argsort(-merit, kind="stable"), _SPACING, len(merit))
        own = np.flatnonzero(np.isin(queue, _best_on_targets(found, queue)))
        # How many clutter peaks must be shown to reach each target, beyond those that finds earn.
        places = (own - (1 + _CHIPS_A_FIND) * np.arange(len(own))) / area
        targets += zip(merit[queue[own]], places, strict=True)
        clutter = np.append(merit[np.delete(queue, own)], -1e9)
        queues.append(clutter.take((np.arange(_MOST_CHIPS) * area).astype(int), mode="clip"))

    low, middle = np.percentile(best["score"], [2, 50])
    low = min(low, _FAINTEST * middle)
    min_score = max(low - doubt * (1.2 * middle - low), float(np.median(crowds)), 0)
    decision = Decision(weights=weights, bias=fitted[2], min_score=min_score, score_per_logit=0.01)
    floor, first = _cheapest_gate(np.array(queues), np.array(targets).reshape(-1, 2), 1.75 * doubt)
    typical = float(np.median(scores_of(best)[:, :2] @ fitted[:2]))
    return decision, Gate(
        weights=weights,
        floor=floor,
        spacing=_SPACING,
        first=first,
        per_find=_CHIPS_A_FIND,
        strong=typical,
    )


def _best_on_targets(found: Peaks, ranked: np.ndarray) -> np.ndarray:
    """Of the indices `ranked`, the first that lies on each target."""
    ranked = ranked[found.shared[ranked, :-1].max(axis=1) >= _ON_TARGET]
    return ranked[np.unique(found.nearest[ranked], return_index=True)[1]]


def _cheapest_gate(clutter: np.ndarray, targets: np.ndarray, doubt: float) -> tuple[float, int]:
    """The floor and the count that let in the most targets, less the price of the chips.

    `clutter` is (frames, _MOST_CHIPS) merits, best first. `targets` has rows of merit and place.
    The more `doubt`, the more is let in besides.
    """
    typical = np.median(clutter, axis=0)  # the floor that lets so many into a typical frame
    floors = np.append(typical[_LEAST_CHIPS - 1 :], -1e9)
    counts = np.arange(_LEAST_CHIPS, _MOST_CHIPS + 1)
    passing = (clutter[..., None] >= floors).sum(axis=1)
    chips = np.minimum(passing[..., None], counts).mean(axis=0)
    reached = (targets[:, :1] >= floors).T.astype(float) @ (targets[:, 1:] < counts)
    worth = reached / max(len(targets), 1) - _CHIP_PRICE * chips
    floor, count = np.add(np.unravel_index(worth.argmax(), worth.shape), round(doubt * _MOST_CHIPS))
    return float(floors.take(floor, mode="clip")), int(counts.take(count, mode="clip"))
