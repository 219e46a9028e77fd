"""The record that carries a peak from the refine stage to suppression."""

import math
from typing import NamedTuple

import numpy as np

MOST_VERIFIERS = 3

PEAK = np.dtype(
    [
        # The box, in the frame's pixels and degrees.
        ("x", "f8"),
        ("y", "f8"),
        ("width", "f8"),
        ("height", "f8"),
        ("angle", "f8"),
        ("aspect", "f8"),  # NaN if the partition has none
        ("scale", "f8"),
        ("growth", "f8"),  # the log of the object's size over this box's, which is its level's
        # The centre of the filter's window, in cells of the peak's level.
        ("row", "f8"),
        ("col", "f8"),
        ("score", "f8"),  # the MACH filter's
        ("verifier_scores", "f8", (MOST_VERIFIERS,)),  # in the group's order; 0 until verified
        ("logit", "f8"),  # of the confidence; -inf unless every verifier scored it
        ("overlap", "f8"),  # with this peak's box, that suppresses another
        # What the earlier stages saw, from which training sets their margins.
        ("screen_score", "f8"),
        ("shortlist_score", "f8"),
        ("group", "i8"),
        ("level", "i8"),  # index into the group's scales
        ("partition", "i8"),
        # The candidate that it came from, and the first cell of the window that it was scored in.
        ("candidate", "i8"),
        ("top", "i8"),
        ("left", "i8"),
    ]
)
_BYTES = np.dtype((np.void, PEAK.itemsize))


class Wanted(NamedTuple):
    """Which peaks a search must find."""

    min_score: float = 0.0  # a lower peak of the MACH filter is not verified
    keep: int | None = None  # follow up this many screen peaks at each scale, whatever is found
    min_logit: float = -math.inf  # the threshold
    lowered: float = -math.inf  # `min_logit` less that of the bank's threshold, if that is negative
    without: str | None = None  # a label whose filters are left out


def join(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of PEAK, without numpy's slow matching of record types."""
    if len(parts) == 1:
        return parts[0]
    return np.frombuffer(bytearray().join(part.data for part in parts), PEAK)


def pick(peaks: np.ndarray, which: np.ndarray) -> np.ndarray:
    """`peaks[which]`, without numpy's slow copying field by field."""
    return peaks.view(_BYTES)[which].view(PEAK)
