"""Overlap suppression."""

import numpy as np

from streamdet.kernels.boxes import survivors
from streamdet.peaks import pick


def suppress(
    peaks: np.ndarray,
    shape: tuple[float, float],
    min_logit: float = -np.inf,
    limit: int | None = None,
) -> np.ndarray:
    """Return the peaks that reach `min_logit` and that no better one overlaps, best first.

    `shape` is the frame's rows and columns.
    """
    logits = peaks["logit"]
    passing = np.flatnonzero((logits >= min_logit) & (logits > -np.inf))
    ranked = pick(peaks, passing[(-logits[passing]).argsort(kind="stable")])
    return pick(ranked, survivors(ranked, shape, limit=limit))
