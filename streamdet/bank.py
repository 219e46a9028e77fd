"""What a bank holds. `bank_file` turns it into bytes and back."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from streamdet.errors import InputError

FeatureKind = Literal["intensity", "root", "log", "contrast", "gradient", "colour"]
GROUP_ARRAYS = ("filters", "masks", "levels", "verifiers")
ORIENTATIONS = 6  # gradient channels, 30° apart
MAX_WINDOW = 512  # cells a side; training coarsens the cells of larger objects long before this
MAX_FILTER_VALUES = 2**28  # over all angles: a gibibyte of float32


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Recipe(_Settings):
    """How pixels become features. A cell is one feature position, `cell` pixels a side."""

    kind: FeatureKind
    cell: int = Field(ge=1, le=1024)

    @property
    def channels(self) -> int:
        return {"gradient": ORIENTATIONS, "colour": 3}.get(self.kind, 1)

    @property
    def pool(self) -> int:
        """Gradients are taken on a grid this much finer than the cells, then summed."""
        return min(self.cell, 4) if self.kind == "gradient" else 1


class Partition(_Settings):
    """The views of one class that share a filter. Lengths are pixels at scale 1."""

    label: str
    width: float = Field(gt=0)
    height: float = Field(gt=0)
    offset_x: float = 0.0  # from the window's centre to the box's
    offset_y: float = 0.0
    aspect: float | None = None
    examples: int = 1


class Screening(_Settings):
    """The shortcuts that the search may take. The defaults take none: exhaustive search."""

    reduce: int = Field(default=1, ge=1, le=16)  # cells a side of one coarse position
    rank: int | None = Field(
        default=None, ge=1, le=64
    )  # basis filters; None correlates every filter
    shortlist: int | None = Field(default=None, ge=1)  # filters refined per candidate
    # The least fractions of its exact score that a target shows to the screen and the shortlist.
    screen_margin: float = Field(default=0.8, gt=0, le=1)
    shortlist_margin: float = Field(default=0.8, gt=0, le=1)


class Decision(_Settings):
    """confidence = sigmoid(score_weight · score + correntropy_weight · correntropy + bias)"""

    score_weight: float = 1.0
    correntropy_weight: float = 0.0
    bias: float = 0.0
    min_score: float = 0.0  # at the bank's threshold, a lower peak is not verified
    score_per_logit: float = Field(default=0.0, ge=0)  # how `min_score` follows another threshold
    # The logit around which candidates get a second, wider look: the bank's threshold.
    borderline: float | None = None
    overlap: float = Field(
        default=0.5, gt=0, le=1
    )  # intersection over union that suppresses a peak


class GroupSettings(_Settings):
    recipe: Recipe
    partitions: tuple[Partition, ...] = Field(min_length=1)
    angles: tuple[float, ...] = Field(default=(0.0,), min_length=1, max_length=360)  # rising
    scales: tuple[Annotated[float, Field(ge=1 / 16, le=64)], ...] = Field(
        default=(1.0,), min_length=1, max_length=64
    )
    screening: Screening = Screening()
    decision: Decision = Decision()

    @property
    def turns(self) -> bool:
        return self.angles != (0.0,)


@dataclass(frozen=True, eq=False)
class Group:
    """Partitions that share a feature recipe and a window size.

    `filters` is (partitions, channels, rows, cols), each with zero mean and unit norm over its
    mask; `masks` is (partitions, rows, cols) bool. The verifiers are optional: `levels` is
    (terms, grey levels), the centred kernel features φ, and `verifiers` is
    (partitions, terms, channels, rows, cols).
    """

    settings: GroupSettings
    filters: np.ndarray
    masks: np.ndarray
    levels: np.ndarray | None = None
    verifiers: np.ndarray | None = None

    def __post_init__(self) -> None:
        # The compiled kernels check no index, so every layout and shape is settled here.
        for name in GROUP_ARRAYS:
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.ascontiguousarray(values))
        count, channels = len(self.settings.partitions), self.settings.recipe.channels
        rows, cols = self.filters.shape[2:]
        expected = [
            (self.filters, (count, channels, rows, cols), np.float32),
            (self.masks, (count, rows, cols), np.bool_),
        ]
        weighed = self.settings.decision.correntropy_weight
        if weighed or self.levels is not None or self.verifiers is not None:
            if self.levels is None or self.verifiers is None or not self.levels.size:
                raise InputError("its verifiers are incomplete")
            terms, levels = self.levels.shape
            expected += [
                (self.levels, (terms, min(levels, 256)), np.float32),
                (self.verifiers, (count, terms, channels, rows, cols), np.float32),
            ]
        for array, shape, dtype in expected:
            if array.shape != shape or array.dtype != dtype or not np.isfinite(array).all():
                raise InputError(f"an array should hold {shape} finite {dtype.__name__} values")
        if not (rows > 1 < cols and max(rows, cols) <= MAX_WINDOW):
            raise InputError(f"a window of {cols}×{rows} cells is outside 2 to {MAX_WINDOW}")
        if self.filters.size * len(self.settings.angles) > MAX_FILTER_VALUES:
            raise InputError("it has too many filters; search fewer rotations or partitions")

    def with_settings(self, **changes: Any) -> "Group":
        settings = self.settings.model_copy(update=changes)
        return Group(settings, self.filters, self.masks, self.levels, self.verifiers)


@dataclass(frozen=True, eq=False)
class Bank:
    """Everything that a detector needs, as `train` made it."""

    groups: tuple[Group, ...]
    threshold: float  # the confidence that a detection must reach
    false_alarms: float = 0.05  # the rate asked for, per frame of `frame_shape`
    frame_shape: tuple[int, int] = (512, 640)
    report: dict[str, Any] = field(default_factory=dict)  # how it was tuned, as plain JSON values

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({p.label for g in self.groups for p in g.settings.partitions}))

    @cached_property
    def content_hash(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        from streamdet.bank_file import encode

        return encode(self)

    @staticmethod
    def from_bytes(data: bytes) -> "Bank":
        from io import BytesIO

        from streamdet.bank_file import read

        return read(BytesIO(data), "the bank")

    def save(self, path: str | Path) -> None:
        """Write the file atomically: a reader sees the old bank or the new one, never a part."""
        from streamdet.saving import write_atomically

        write_atomically(Path(path), self.to_bytes())

    @staticmethod
    def load(path: str | Path) -> "Bank":
        from streamdet.bank_file import read

        return read(Path(path), str(path))
