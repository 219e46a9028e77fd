"""The record that carries a peak from the refine stage to the decision."""

import numpy as np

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
        # The centre of the window that the verifier reads, in cells.
        ("row", "f8"),
        ("col", "f8"),
        ("score", "f8"),
        ("correntropy", "f8"),  # NaN until verified
        ("logit", "f8"),  # of the confidence; -inf if the score was too low to verify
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


def join(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of PEAK, without numpy's slow matching of record types."""
    if len(parts) == 1:
        return parts[0]
    return np.frombuffer(bytearray().join(part.data for part in parts), PEAK)
