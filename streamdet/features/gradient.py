"""Gradient-orientation features: edges by direction, whatever their sign or contrast."""

import math

import cv2
import numpy as np

from streamdet.features.protocol import Features, grey
from streamdet.kernels.jit import inline, kernel
from streamdet.kernels.loops import sum_blocks

ORIENTATIONS = 6  # channels, 30° apart
# A channel answers to edges within 36° of its own direction, so two or three share each edge.
_TUNING = 0.3
# The gradient, in spreads over two pixels, below which a region is not amplified to full contrast.
_FAINT = 0.02


class Gradient(Features):
    kind: str = "gradient"
    support = 2
    cells_across = 14
    cost = 3.0

    @property
    def channels(self) -> int:
        return ORIENTATIONS

    @property
    def pool(self) -> int:
        return min(self.cell, 4)

    def planes(self, image: np.ndarray) -> np.ndarray:
        return _orientation_channels(grey(image), self.pool)

    def turning(self, degrees: np.ndarray) -> np.ndarray:
        steps = np.arange(ORIENTATIONS)
        apart = steps - steps[:, None] + degrees[:, None, None] * (ORIENTATIONS / 180)
        apart = np.abs((apart + ORIENTATIONS / 2) % ORIENTATIONS - ORIENTATIONS / 2)
        return np.maximum(1 - apart, 0).astype(np.float32)

    def picture(self, h: np.ndarray) -> np.ndarray:
        """Orientation channels as short lines, along the edges that they answer to."""
        side = 9
        strokes = np.zeros((len(h), side, side), np.uint8)
        for k, stroke in enumerate(strokes):
            along = 4 * np.array([-math.sin(math.pi * k / len(h)), math.cos(math.pi * k / len(h))])
            start, end = (np.rint(4 + sign * along).astype(int).tolist() for sign in (-1, 1))
            cv2.line(stroke, start, end, 255, lineType=cv2.LINE_AA)
        return np.max(
            [np.kron(plane.clip(0), s) for plane, s in zip(h, strokes, strict=True)], axis=0
        )


@inline
def _smooth(plane: np.ndarray, side: float, spare: np.ndarray) -> None:
    """Blur in place by [side, 1 − 2·side, side] along both axes."""
    rows, cols = plane.shape
    edge, middle = np.float32(side), np.float32(1 - 2 * side)
    for r in range(rows):
        above, here, below = plane[max(r - 1, 0)], plane[r], plane[min(r + 1, rows - 1)]
        for c in range(cols):
            spare[r, c + 1] = middle * here[c] + edge * (above[c] + below[c])
        spare[r, 0], spare[r, cols + 1] = spare[r, 1], spare[r, cols]
    for r in range(rows):
        for c in range(cols):
            plane[r, c] = middle * spare[r, c + 1] + edge * (spare[r, c] + spare[r, c + 2])


@kernel
def _orientation_channels(image: np.ndarray, pool: int) -> np.ndarray:
    """Return (ORIENTATIONS, rows // pool, cols // pool), each cell divided by the local energy.

    Channel k holds gradients that point k · 180° / ORIENTATIONS clockwise from the x axis.
    """
    height, width = image.shape
    rows, cols = height // pool, width // pool
    out = np.empty((ORIENTATIONS, rows, cols), np.float32)
    sums = np.empty((ORIENTATIONS, width), np.float32)
    across = np.empty(width, np.float32)
    # The gradient at twice its angle, where opposite directions coincide; then its length.
    doubled = np.empty((3, width), np.float32)
    for r in range(rows):
        sums[:] = 0
        for y in range(r * pool, (r + 1) * pool):
            above, here, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
            for x in range(width - 2):
                across[x + 1] = here[x + 2] - here[x]
            across[0], across[-1] = here[1] - here[0], here[-1] - here[-2]
            for x in range(width):
                gx, gy = across[x], below[x] - above[x]
                length = np.sqrt(gx * gx + gy * gy + np.float32(1e-12))
                inverse = np.float32(1) / length
                doubled[0, x] = (gx * gx - gy * gy) * inverse
                doubled[1, x] = np.float32(2) * gx * gy * inverse
                doubled[2, x] = np.float32(_TUNING) * length
            for k in range(ORIENTATIONS):
                turn = 2 * np.pi * k / ORIENTATIONS
                cos, sin = np.float32(np.cos(turn)), np.float32(np.sin(turn))
                for x in range(width):
                    response = cos * doubled[0, x] + sin * doubled[1, x] - doubled[2, x]
                    sums[k, x] += response if response > 0 else np.float32(0)
        for k in range(ORIENTATIONS):
            sum_blocks(sums[k], pool, out[k, r])

    spare = np.empty((rows, cols + 2), np.float32)
    energy = np.full((rows, cols), _FAINT * pool * pool, np.float32)
    for k in range(ORIENTATIONS):
        _smooth(out[k], 1 / 6, spare)
        for r in range(rows):
            for c in range(cols):
                energy[r, c] += out[k, r, c]
    _smooth(energy, 1 / 3, spare)
    for k in range(ORIENTATIONS):
        for r in range(rows):
            for c in range(cols):
                out[k, r, c] = np.sqrt(out[k, r, c] / energy[r, c])
    return out
