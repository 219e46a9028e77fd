"""The size of an object between two levels of the pyramid.

Position, angle and aspect are already between steps when they leave the refine stage. A verifier
that fits the box itself makes this stage needless.
"""

import numpy as np

from streamdet.kernels.boxes import overlap, rows_within, visible
from streamdet.kernels.jit import kernel
from streamdet.kernels.loops import vertex


def localise(
    peaks: np.ndarray, shape: tuple[int, int], min_logit: float, same_object: float
) -> None:
    """Set the growth of each peak that reaches `min_logit`, from the next levels' scores.

    Peaks that overlap by `same_object` count as the same object.
    """
    size = float(shape[0]), float(shape[1])
    _between_levels(peaks, size, peaks["y"].argsort(), min_logit, same_object)


@kernel
def _between_levels(
    peaks: np.ndarray,
    shape: tuple[float, float],
    by_row: np.ndarray,
    min_logit: float,
    same_object: float,
) -> None:
    scores, scales = np.empty(3), np.empty(3)  # of the levels below, at and above
    for place in range(len(peaks)):
        a = peaks[by_row[place]]
        if a.logit < min_logit or a.logit == -np.inf:
            continue
        box, reach = visible(a, shape), np.hypot(a.width, a.height)
        scores[:] = -np.inf
        for j in rows_within(peaks, by_row, place, reach):
            b = peaks[j]
            side = b.level - a.level + 1
            kin = b.partition == a.partition and (side == 0 or side == 2)
            if kin and b.score > scores[side] and overlap(box, visible(b, shape)) > same_object:
                scores[side], scales[side] = b.score, b.scale
        part = vertex(scores[0], a.score, scores[2])
        if part != 0:
            a.growth = np.log(scales[2] / scales[0]) * part / 2
