"""A verifier that fits a template's pose to the frame's own pixels. docs/templates.md explains it.

Lengths are pixels at scale 1, from the centre of the template's box.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from streamdet.features.direction import LUMA
from streamdet.features.pyramid import Pyramid
from streamdet.kernels.blocks import BLOCK, FACTS
from streamdet.kernels.fit import MODEL, STAGE, Layout, fit
from streamdet.kernels.simd import in_whole_vectors
from streamdet.parts import Floats, Part, require_shape
from streamdet.verifiers.protocol import Scorer, Verifier, Windows

_OCTAVES = 10
_NOTHING_MISSING = np.empty((0, 0, 1), np.float32)
_GREY = 0.02  # in spreads: a frame whose channels differ by less has no colour
_Score = Annotated[float, Field(gt=0, le=1)]
_Length = Annotated[float, Field(ge=-(2**20), le=2**20)]


class Stage(Part):
    """Blocks that are fitted together, to the octave whose pixels are `spacing` wide."""

    spacing: int = Field(ge=1, le=1024)
    tilt: float = Field(default=1.0, gt=0, le=1)  # how much a slope across a block counts
    points: Floats  # (blocks, 2, BLOCK): x and y
    values: Floats  # (blocks, BLOCK)
    slopes: Floats  # (blocks, 2, BLOCK): of the values, along x and y
    curves: Floats  # (blocks, BLOCK): their Laplacian, which is how they change with blur
    weights: Floats  # (blocks,): in the score
    # (blocks, 3): how blue, green and red change with the values. Zero where that is not checked.
    colours: Floats

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_shape("points", self.points, None, 2, BLOCK)
        count = len(self.points)
        require_shape("values", self.values, count, BLOCK)
        require_shape("slopes", self.slopes, count, 2, BLOCK)
        require_shape("curves", self.curves, count, BLOCK)
        require_shape("weights", self.weights, count)
        require_shape("colours", self.colours, count, 3)
        if np.abs(self.points).max() > 2**20 or self.weights.min() <= 0:
            raise ValueError("its points should lie near the template, and its weights be positive")
        return self

    def only(self, blocks: np.ndarray) -> Self:
        arrays = {name: value for name, value in self if isinstance(value, np.ndarray)}
        return self.but(**{name: value[blocks] for name, value in arrays.items()})

    def laid_out(self) -> tuple[np.ndarray, np.ndarray, complex, float]:
        """Its blocks and their FACTS as the kernels take them, its centre and its radius."""
        middle = np.average(self.points.mean(axis=2), axis=0, weights=self.weights)
        x, y = np.moveaxis(self.points - middle[:, None], 1, 0)
        radius = max(float(np.sqrt(np.mean(x * x + y * y))), 1.0)
        facts = np.zeros(len(self.values), FACTS)
        facts["weight"], facts["mean"] = self.weights, self.values.mean(axis=1, dtype=float)
        values = self.values - self.values.mean(axis=1, dtype=float, keepdims=True)
        facts["area"] = np.ptp(x, axis=1) ** 2 + np.ptp(y, axis=1) ** 2
        across, down = np.moveaxis(self.slopes, 1, 0)
        size, turn = (across * x + down * y) / radius, (down * x - across * y) / radius
        rows = np.stack([values, across, down, size, turn, self.curves], axis=1)
        rows -= rows.mean(axis=2, keepdims=True)
        centred = self.points - self.points.mean(axis=2, dtype=float, keepdims=True)
        _, lengths, tilts = np.linalg.svd(centred, full_matrices=False)
        tilts *= lengths[..., None] > 1e-2

        def levelled(rows: np.ndarray) -> np.ndarray:
            return rows - (1 - self.tilt) * (rows @ tilts.swapaxes(1, 2)) @ tilts

        rows = levelled(rows)
        facts["norm"] = norms = np.linalg.norm(rows[:, 0], axis=1).clip(1e-12)
        rows /= norms[:, None, None]
        # What a change of gain, of offset or of focus can explain says nothing of the pose.
        rows[:, 1:] -= rows[:, 1:] @ rows[:, :1].swapaxes(1, 2) * rows[:, :1]
        rows, slopes, blur = rows[:, :5], rows[:, 1:5], rows[:, 5:]
        blur /= np.linalg.norm(blur, axis=2, keepdims=True).clip(1e-6)
        unblurred = slopes - slopes @ blur.swapaxes(1, 2) * blur
        facts["hessian"] = (unblurred @ slopes.swapaxes(1, 2)).reshape(-1, 16)
        slopes[:] = unblurred
        lengths = np.linalg.norm(self.colours, axis=1, keepdims=True)
        facts["colour"] = self.colours / lengths.clip(1e-12)
        # Levelling these again is the same as levelling the frame's samples.
        parts = self.points, levelled(rows), tilts * math.sqrt(1 - self.tilt**2)
        blocks = np.concatenate(parts, axis=1)
        return blocks.astype(np.float32), facts, complex(*middle), radius


class Model(Part):
    """One template. Its stages run from coarse to fine, and the last gives the score."""

    stages: tuple[Stage, ...] = Field(min_length=1, max_length=32)
    # The x, y and angle of each other pose at which it nearly matches itself, and the blocks of
    # the last stage that best tell those from the true one.
    twins: tuple[tuple[_Length, _Length, float], ...] = Field(default=(), max_length=360)
    telling: tuple[int, ...] = Field(default=(0,), min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(0 <= block < len(self.stages[-1].values) for block in self.telling):
            raise ValueError("its telling blocks are not among those of its last stage")
        return self


class Template(Verifier):
    kind: str = "template"
    models: tuple[Model, ...] = Field(min_length=1)  # one for each partition
    mix: tuple[float, float, float] | None = None  # of blue, green and red; None is brightness
    rotations: tuple[float, float] = (0.0, 0.0)
    scales: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] = (1.0, 1.0)
    slack: float = Field(default=0.04, ge=0, le=0.5)  # past those: in radians, and in log scale
    # A peak that scores less than these is fitted no further: on its first stage, later, and last.
    give_up: tuple[_Score, _Score, _Score] = (0.2, 0.3, 0.3)

    localises = True

    @property
    def colour(self) -> bool:
        return self.mix is not None or any(m.stages[-1].colours.any() for m in self.models)

    @property
    def reach(self) -> float:
        stages = (stage for model in self.models for stage in model.stages)
        return max(float(np.linalg.norm(s.points, axis=1).max()) + 4 * s.spacing for s in stages)

    @classmethod
    def fit(cls, samples: Iterable[Model]) -> Self:
        return cls(models=tuple(samples))

    def check(self, windows: Windows) -> None:
        if len(self.models) != len(windows.labels):
            raise ValueError("it should have one template for each partition")
        if self.rotations[0] > self.rotations[1] or self.scales[0] > self.scales[1]:
            raise ValueError("its rotations and its scales should rise")

    def scorer(self, windows: Windows) -> Scorer:
        layout, coloured = self.layout(), self.colour
        widest = layout.stages["spacing"].max() * max(windows.scales)
        count = min(max(round(math.log2(widest)) + 1, 1), _OCTAVES)

        def score(pyramid: Pyramid, peaks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            return fit_peaks(layout, pyramid, count, coloured, peaks, chosen)

        return score

    def layout(self) -> Layout:
        blocks, facts, models, first = [], [], [], 0
        stages: list[tuple[int, int, int, float, complex]] = []
        twins: list[tuple[complex, complex]] = []
        for model in self.models:
            poses = [(0.0, 0.0, 0.0), *model.twins]
            last = len(stages) + len(model.stages) - 1
            models.append((len(stages), last, len(twins), len(twins) + len(poses)))
            twins += [(complex(x, y), np.exp(-1j * math.radians(turn))) for x, y, turn in poses]
            for stage in (*model.stages, model.stages[-1].only(np.array(model.telling))):
                own, known, centre, radius = stage.laid_out()
                blocks.append(own)
                facts.append(known)
                stages.append((first, first := first + len(own), stage.spacing, radius, centre))
        sizes, turns = np.log(self.scales), np.radians(self.rotations)
        return Layout(
            in_whole_vectors(np.concatenate(blocks)),
            np.concatenate(facts),
            np.array(stages, STAGE),
            np.array(models, MODEL),
            np.array(twins),
            self.mix or LUMA,
            (float(sizes.mean()), float(np.ptp(sizes)) / 2),
            (float(turns.mean()), float(np.ptp(turns)) / 2),
            self.slack,
            self.give_up,
        )


def fit_peaks(
    layout: Layout,
    pyramid: Pyramid,
    count: int,
    coloured: bool,
    peaks: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    """`kernels.fit.fit`, on the first `count` octaves. Colour is checked if both sides have it."""
    # An octave must have two pixels a side, to interpolate between.
    if (count := min(count, min(pyramid.octave(0).shape[:2]).bit_length() - 1)) < 1:
        return np.full(len(chosen), -np.inf)
    octaves = [each.reshape(*each.shape[:2], -1) for each in map(pyramid.octave, range(count))]
    parts = map(pyramid.present, range(count))
    present = [_NOTHING_MISSING if part is None else part[..., None] for part in parts]
    top, spare = octaves[-1], _OCTAVES - count  # one length, so that one compiled form serves
    coloured = coloured and top.shape[2] == 3 and bool(np.abs(np.diff(top)).max() > _GREY)
    arrays = (*octaves, *[top] * spare), (*present, *present[-1:] * spare)
    return fit(*arrays, count, coloured, layout, peaks, chosen)
