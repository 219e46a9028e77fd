"""The features of a family's chips, upright and at one scale, with room to align them."""

import math

import numpy as np

from streamdet.bank import MAX_WINDOW
from streamdet.errors import InputError
from streamdet.features.protocol import Features
from streamdet.features.pyramid import Pyramid
from streamdet.kernels.jit import inline, kernel
from streamdet.kernels.windows import standardise
from streamdet.training.rigid.families import Family

_SLACK = 0.08  # of its size, that a label may be off centre


class Stack:
    """`window` is a fraction of the family's box. A shift is (rows, cols) in cells."""

    def __init__(self, family: Family, features: Features, window: float) -> None:
        self.features = features
        sides = (family.height, family.width)
        self.rows, self.cols = (max(3, round(side * window / features.cell)) for side in sides)
        if features.cell > max(sides) / 3:
            raise InputError(
                f"cell = {features.cell} is over a third of the box; pin a smaller one"
            )
        if max(self.rows, self.cols) > MAX_WINDOW:
            raise InputError(f"cell = {features.cell} gives a window of over {MAX_WINDOW} cells")
        # A window of the same parity as the box has its centre, with no interpolation.
        if features.cell == 1:
            self.rows += (self.rows - round(family.height)) % 2
            self.cols += (self.cols - round(family.width)) % 2
        self.reach = max(1, round(_SLACK * family.size / features.cell))
        shape = (self.rows + 2 * self.reach, self.cols + 2 * self.reach)
        blur = features.support
        unit = math.gcd(family.unit, features.cell // features.pool)
        pixels = [(side + 2 * blur) * features.cell // unit for side in shape]
        middle = np.s_[..., blur : blur + shape[0], blur : blur + shape[1]]
        self._planes = np.empty((len(family.chips), features.channels, *shape), np.float32)
        self._valid = np.ones((len(family.chips), *shape), np.bool_)
        self.offsets = np.empty((len(family.chips), 2))  # from an unshifted window to its box
        for i, (chip, size) in enumerate(zip(family.chips, family.sizes, strict=True)):
            image = chip.posed((pixels[0], pixels[1]), unit * size)
            self.offsets[i] = chip.offset((pixels[0], pixels[1]), unit * size) / size
            planes = Pyramid(image, unit=unit).planes(features)
            assert planes is not None
            self._planes[i] = planes.values[middle]
            if planes.valid.size:
                self._valid[i] = planes.valid[middle]

    def windows(
        self, members: np.ndarray, shifts: np.ndarray | None = None, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standardised windows (n, channels, rows, cols), and which of their cells have data."""
        shifts = np.zeros((len(members), 2), int) if shifts is None else shifts
        out = np.empty((len(members), self.features.channels, self.rows, self.cols), np.float32)
        present = np.empty((len(members), self.rows, self.cols), np.bool_)
        for n, (i, (top, left)) in enumerate(
            zip(members, (shifts + self.reach).tolist(), strict=True)
        ):
            out[n] = self._planes[i, :, top : top + self.rows, left : left + self.cols]
            present[n] = self._valid[i, top : top + self.rows, left : left + self.cols]
            if mask is not None:
                present[n] &= mask
            standardise(out[n], present[n])
        return out, present

    def best_shifts(self, members: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Where each member best matches its template, or the one template, of zero mean."""
        padded = np.zeros((len(templates), *self._planes.shape[1:]), np.float32)
        padded[..., : self.rows, : self.cols] = templates
        return _best_shifts(self._planes, members, padded, self.reach)

    def align(self, members: np.ndarray) -> np.ndarray:
        """Shifts that bring each member onto the mean of the others, and average to about zero."""
        shifts = np.zeros((len(members), 2), np.int64)
        for _ in range(2 if len(members) > 2 else 0):
            windows, _ = self.windows(members, shifts)
            shifts = self.best_shifts(members, windows.sum(axis=0) - windows)
            shifts = (shifts - shifts.mean(axis=0).round().astype(int)).clip(
                -self.reach, self.reach
            )
        return shifts


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    """The inner product of `a` with the start of `b`."""
    total = np.float32(0)
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def _best_shifts(
    planes: np.ndarray, members: np.ndarray, templates: np.ndarray, reach: int
) -> np.ndarray:
    pitch = planes.shape[3]
    shifts = np.zeros((len(members), 2), np.int64)
    for n in range(len(members)):
        values = planes[members[n]].ravel()
        template = templates[n % len(templates)].ravel()[: values.size - 2 * reach * (pitch + 1)]
        best = _dot(template, values[reach * (pitch + 1) :])
        for r in range(2 * reach + 1):
            for c in range(2 * reach + 1):
                score = _dot(template, values[r * pitch + c :])
                if score > best:
                    best, shifts[n, 0], shifts[n, 1] = score, r - reach, c - reach
    return shifts
