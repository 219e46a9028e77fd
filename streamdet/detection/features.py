"""Feature planes, at any scale. Training and detection both come through here."""

from typing import NamedTuple

import cv2
import numpy as np

from streamdet.bank import Recipe
from streamdet.detection.compiled import inner, kernel
from streamdet.detection.gradient import orientation_channels

ALL_VALID = np.empty((0, 0), np.bool_)


class Features(NamedTuple):
    planes: np.ndarray  # (channels, rows, cols) float32, finite everywhere
    valid: np.ndarray  # (rows, cols) bool, or ALL_VALID
    step: float  # cell i has its centre at (i + 0.5) · step − 0.5 in the frame


class Picture:
    """Normalised pixels, each `unit` frame pixels a side. NaN marks a missing one.

    Missing pixels are filled from their neighbours, so that they make no edges. Exact scores
    then leave them out.
    """

    def __init__(self, image: np.ndarray, has_missing: bool = True, unit: int = 1) -> None:
        self._unit = unit
        self.shape = image.shape[0] * unit, image.shape[1] * unit  # in frame pixels
        self._valid: list[np.ndarray] = []
        if has_missing and (missing := np.isnan(image if image.ndim == 2 else image[..., 0])).any():
            self._valid = [(~missing).astype(np.float32)]
            image = image.copy()
            _fill(image.reshape(*missing.shape, -1))
        self._octaves = [image]
        self._last: tuple[Recipe, float, Features | None] | None = None

    def features(self, recipe: Recipe, scale: float = 1.0) -> Features | None:
        """For objects `scale` times the trained size. None if under two cells would be left."""
        if self._last is None or self._last[0] is not recipe or self._last[1] != scale:
            self._last = (recipe, scale, self._compute(recipe, scale))
        return self._last[2]

    def _compute(self, recipe: Recipe, scale: float) -> Features | None:
        step = recipe.cell * scale
        factor = step / self._unit
        if min(self._octaves[0].shape[:2]) < 2 * factor + 1:
            return None
        planes = _planes(shrink(self._octaves, factor / recipe.pool), recipe)
        valid = ALL_VALID
        if self._valid:
            rows, cols = planes.shape[1:]
            coverage = shrink(self._valid, factor)[:rows, :cols]
            valid = np.zeros((rows, cols), np.bool_)
            valid[: coverage.shape[0], : coverage.shape[1]] = coverage > 0.5
        return Features(planes, valid, step)


def shrink(octaves: list[np.ndarray], factor: float) -> np.ndarray:
    """`octaves[0]` made `factor` times smaller. The halvings on the way are kept in `octaves`."""
    level = 0
    while factor >= 2:
        level, factor = level + 1, factor / 2
        if level == len(octaves):
            rows, cols = (max(side // 2, 1) for side in octaves[-1].shape[:2])
            even = octaves[-1][: 2 * rows, : 2 * cols]
            octaves.append(cv2.resize(even, (cols, rows), interpolation=cv2.INTER_AREA))
    if factor == 1:
        return octaves[level]
    return cv2.resize(octaves[level], None, fx=1 / factor, fy=1 / factor)


def _planes(image: np.ndarray, recipe: Recipe) -> np.ndarray:
    if recipe.kind == "colour":
        if image.ndim == 2:
            return np.stack([image] * 3)
        return np.ascontiguousarray(image.transpose(2, 0, 1))
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if recipe.kind == "gradient":
        return orientation_channels(image, recipe.pool)
    if recipe.kind == "root":
        image = _lift(image, 0.0, True)
    elif recipe.kind == "log":
        image = _lift(image, 0.5, False)
        np.log(image, out=image)
    elif recipe.kind == "contrast":
        detail = image - cv2.blur(image, (9, 9))
        image = detail / _lift(cv2.blur(detail * detail, (9, 9)), 0.05**2, True)
    return image[None]


@kernel
def _lift(image: np.ndarray, amount: float, root: bool) -> np.ndarray:
    """max(image, 0) + amount, or its square root, in one pass."""
    out = np.empty_like(image)
    source, target = image.ravel(), out.ravel()
    for i in range(source.size):
        value = (source[i] if source[i] > 0 else np.float32(0)) + np.float32(amount)
        target[i] = np.sqrt(value) if root else value
    return out


@inner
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
