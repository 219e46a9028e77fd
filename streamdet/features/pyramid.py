"""Feature planes, at any scale. Training and detection both come through here."""

from typing import NamedTuple

import cv2
import numpy as np

from streamdet.features.protocol import Features
from streamdet.kernels.jit import inline, kernel

ALL_VALID = np.empty((0, 0), np.bool_)


class Planes(NamedTuple):
    values: np.ndarray  # (channels, rows, cols) float32, finite everywhere
    valid: np.ndarray  # (rows, cols) bool, or ALL_VALID
    step: float  # cell i has its centre at (i + 0.5) · step − 0.5 in the frame


class Pyramid:
    """A frame at any scale, from normalised pixels that are `unit` frame pixels a side.

    NaN marks a missing pixel. Those are filled from their neighbours, so that they make no edges.
    Exact scores then leave them out.
    """

    def __init__(self, image: np.ndarray, has_missing: bool = True, unit: int = 1) -> None:
        self.unit = unit
        self.shape = image.shape[0] * unit, image.shape[1] * unit  # in frame pixels
        self._valid: list[np.ndarray] = []
        if has_missing and (missing := np.isnan(image if image.ndim == 2 else image[..., 0])).any():
            self._valid = [(~missing).astype(np.float32)]
            image = image.copy()
            _fill(image.reshape(*missing.shape, -1))
        self._octaves = [image]
        self._planes: dict[tuple[int, float], tuple[Features, Planes | None]] = {}

    def planes(self, features: Features, scale: float = 1.0) -> Planes | None:
        """For objects `scale` times the trained size. None if under two cells would be left."""
        if (key := (id(features), scale)) not in self._planes:
            self._planes[key] = features, self._compute(features, scale)
        return self._planes[key][1]

    def octave(self, level: int) -> np.ndarray:
        """The pixels, halved `level` times: grey (rows, cols), or (rows, cols, 3) BGR."""
        return shrink(self._octaves, 2**level)

    def present(self, level: int) -> np.ndarray | None:
        """The part of each of that octave's pixels that has data. None if nothing is missing."""
        return shrink(self._valid, 2**level) if self._valid else None

    def _compute(self, features: Features, scale: float) -> Planes | None:
        step = features.cell * scale
        factor = step / self.unit
        if min(self._octaves[0].shape[:2]) < 2 * factor + 1:
            return None
        planes = features.planes(shrink(self._octaves, factor / features.pool))
        valid = ALL_VALID
        if self._valid:
            rows, cols = planes.shape[1:]
            coverage = shrink(self._valid, factor)[:rows, :cols]
            valid = np.zeros((rows, cols), np.bool_)
            valid[: coverage.shape[0], : coverage.shape[1]] = coverage > 0.5
        return Planes(planes, valid, step)


def shrink(octaves: list[np.ndarray], factor: float) -> np.ndarray:
    """`octaves[0]` made `factor` times smaller. The halvings on the way are kept in `octaves`."""
    level = 0
    while factor >= 2:
        level, factor = level + 1, factor / 2
        if level == len(octaves):
            rows, cols = (max(side // 2, 1) for side in octaves[-1].shape[:2])
            even = octaves[-1][: 2 * rows, : 2 * cols]
            octaves.append(cv2.resize(even, (cols, rows)))  # at this size, each 2×2's mean
    if factor == 1:
        return octaves[level]
    return cv2.resize(octaves[level], None, fx=1 / factor, fy=1 / factor)


@inline
def _fill_line(line: np.ndarray) -> None:
    """Give each NaN the nearest number along the line, if there is one."""
    last = -1
    for i in range(line.size + 1):
        if i == line.size or not np.isnan(line[i]):
            for j in range(last + 1, i):
                if i < line.size and (last < 0 or i - j < j - last):
                    line[j] = line[i]
                elif last >= 0:
                    line[j] = line[last]
            last = i


@kernel
def _fill(image: np.ndarray) -> None:
    rows, cols, channels = image.shape
    for k in range(channels):
        empty_rows = 0
        for r in range(rows):
            _fill_line(image[r, :, k])
            empty_rows += np.isnan(image[r, 0, k])
        if empty_rows == rows:
            image[:, :, k] = 0
        elif empty_rows:
            for c in range(cols):
                _fill_line(image[:, c, k])
