"""What a kind of verifier must say and do. A new kind is one subclass, in a module beside this."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamdet.features.protocol import Features
from streamdet.features.pyramid import Pyramid
from streamdet.parts import Kind


class Windows(NamedTuple):
    """What a verifier may know of the group whose peaks it scores."""

    features: Features
    scales: tuple[float, ...]  # by a peak's `level`
    angles: tuple[float, ...]
    masks: np.ndarray  # (partitions, rows, cols)
    labels: tuple[str, ...]  # by a peak's `partition`


# Given a frame, an array of PEAK and the indices of some of them, returns a float64 score for each
# of those; -inf rejects one outright. Several threads may call it at once.
Scorer = Callable[[Pyramid, np.ndarray, np.ndarray], np.ndarray]


class Verifier(Kind):
    """Its fields, among them any arrays and any features of its own, are kept in the bank."""

    # Whether its scorer also sets each peak's box, and perhaps its partition.
    localises: ClassVar[bool] = False
    # Whether its score is the log of the odds that an object is there.
    gives_odds: ClassVar[bool] = False

    @property
    def turns(self) -> bool:
        """Whether it gives an angle even where the filters are upright."""
        return False

    @property
    def reach(self) -> float:
        """How far from a peak it reads the frame, in pixels at scale 1, if past the window."""
        return 0.0

    @classmethod
    @abstractmethod
    def fit(cls, samples: Any) -> Self:
        """Learn from `samples`, whose type each kind defines."""

    @abstractmethod
    def check(self, windows: Windows) -> None:
        """Raise ValueError unless its arrays suit the group."""

    @abstractmethod
    def scorer(self, windows: Windows) -> Scorer:
        """Lay its arrays out for speed, once for each detector."""
