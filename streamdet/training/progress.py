"""How training tells a caller what it is doing."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Suspect:
    """A region with no label that scores like a target."""

    name: str  # of the picture
    x: float
    y: float
    score: float
    pixels: np.ndarray  # the region and its surroundings


class Progress:
    """Ignores everything. Subclass it to show or keep what is of interest."""

    def step(self, doing: str, done: float) -> None:
        """`done` runs from 0 to 1."""

    def suspect(self, suspect: Suspect) -> None:
        pass
