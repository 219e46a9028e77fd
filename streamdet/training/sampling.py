"""Taking part of a sequence."""

import numpy as np


def spread(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `items`, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
