"""Filters that share their features and a window size, with all that goes with them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from streamdet.bank.settings import Decision, Screening, Search
from streamdet.features.protocol import Features
from streamdet.parts import Flags, Floats, Part, require_shape
from streamdet.peaks import MOST_VERIFIERS
from streamdet.verifiers.protocol import Verifier, Windows

MAX_WINDOW = 512  # cells a side; training coarsens the cells of larger objects long before this
MAX_FILTER_VALUES = 2**28  # over all angles: a gibibyte of float32


class Partition(Part):
    """The views of one class that share a filter. Lengths are pixels at scale 1."""

    label: str
    width: float = Field(gt=0)
    height: float = Field(gt=0)
    offset_x: float = 0.0  # from the window's centre to the box's
    offset_y: float = 0.0
    aspect: float | None = None
    examples: int = 1
    typical_scale: float = Field(default=1.0, gt=0)  # at which its class has its median size
    # If linear: what its filter is multiplied by, and the first and last level searched.
    gain: float = Field(default=1.0, gt=0, le=1e6)
    levels: tuple[int, int] = (0, 63)


class Group(Part):
    features: Annotated[SerializeAsAny[Features], BeforeValidator(Features.of)]
    partitions: tuple[Partition, ...] = Field(min_length=1)
    filters: Floats  # (partitions, channels, rows, cols): upright, and of unit norm
    masks: Flags  # (partitions, rows, cols): the cells that count
    # How the screen scores a filter: over the spread in its window, for which filters have zero
    # mean; as it is; or by how well the directions of edges agree.
    correlation: Literal["normalised", "linear", "directions"] = "normalised"
    angles: tuple[float, ...] = Field(default=(0.0,), min_length=1, max_length=360)  # rising
    scales: tuple[Annotated[float, Field(ge=1 / 16, le=64)], ...] = Field(
        default=(1.0,), min_length=1, max_length=64
    )
    verifiers: tuple[Annotated[SerializeAsAny[Verifier], BeforeValidator(Verifier.of)], ...] = (
        Field(default=(), max_length=MOST_VERIFIERS)
    )
    screening: Screening = Screening()
    search: Search = Search()
    decision: Decision = Decision()

    @property
    def turns(self) -> bool:
        return self.angles != (0.0,)

    @property
    def windows(self) -> Windows:
        labels = tuple(partition.label for partition in self.partitions)
        return Windows(self.features, self.scales, self.angles, self.masks, labels)

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.partitions)
        require_shape("filters", self.filters, count, self.features.channels, None, None)
        rows, cols = self.filters.shape[2:]
        require_shape("masks", self.masks, count, rows, cols)
        if not (rows > 1 < cols and max(rows, cols) <= MAX_WINDOW):
            raise ValueError(f"a window of {cols}×{rows} cells is outside 2 to {MAX_WINDOW}")
        if self.filters.size * len(self.angles) > MAX_FILTER_VALUES:
            raise ValueError("it has too many filters; search fewer rotations or partitions")
        flat = self.filters.reshape(count, -1)
        energy = np.einsum("ij,ij->i", flat, flat)
        if ((np.abs(energy - 1) > 0.01) & (energy != 0)).any():  # a flat view has an empty filter
            raise ValueError("its filters are not of unit norm")
        if (np.diff(self.angles) <= 0).any() or (np.diff(self.scales) <= 0).any():
            raise ValueError("its angles or its scales are not sorted")
        if self.correlation == "linear" and (self.turns or not rows % 2 or not cols % 2):
            raise ValueError("linear filters must be upright, with odd sides")
        gate, verifiers = self.decision.gate, len(self.verifiers)
        gated = gate is None or len(gate.weights) == verifiers > 0
        if len(self.decision.weights) != verifiers + 1 or not gated:
            raise ValueError("its verifiers are incomplete: they do not match their weights")
        for verifier in self.verifiers:
            verifier.check(self.windows)
        return self
