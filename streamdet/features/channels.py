"""A few coarse channels that keep contrast, for classes whose members differ.

They are brightness, edge strength, the edges' direction as a vector at twice its angle, and
optionally two of chroma. All but chroma go by square roots, which tames bright things.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from streamdet.features.exposure import Exposure, ExposureLimits
from streamdet.features.protocol import Features, grey
from streamdet.kernels.jit import inline, kernel
from streamdet.parts import Floats, require_shape

GREY_CHANNELS, COLOUR_CHANNELS = 4, 6
_NO_COLOUR = np.empty((0, 0, 3), np.float32)


class Channels(Features):
    kind: str = "channels"
    # Each channel has its mean taken off, and is then multiplied by its gain.
    means: Floats = np.zeros(GREY_CHANNELS, np.float32)
    gains: Floats = np.ones(GREY_CHANNELS, np.float32)
    limits: ExposureLimits = ExposureLimits()
    support = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in ("means", "gains"):
            require_shape(name, getattr(self, name), self.channels)
        return self

    @property
    def colour(self) -> bool:
        return self.means.size == COLOUR_CHANNELS

    @property
    def channels(self) -> int:
        return COLOUR_CHANNELS if self.colour else GREY_CHANNELS

    @property
    def pool(self) -> int:
        return 2

    def exposed(self, exposure: Exposure) -> Exposure:
        return self.limits.apply(exposure)

    def planes(self, image: np.ndarray) -> np.ndarray:
        colour = image if self.colour and image.ndim == 3 else _NO_COLOUR
        return _channels(grey(image), colour, self.means, self.gains)

    def picture(self, h: np.ndarray) -> np.ndarray:
        """Brightness beside edge strength, above the two of direction."""
        return 128 + 127 * np.block([[h[0], h[1]], [h[2], h[3]]])


@inline
def _add_row(image: np.ndarray, y: int, across: np.ndarray, sums: np.ndarray) -> None:
    above, here, below = image[max(y - 1, 0)], image[y], image[min(y + 1, len(image) - 1)]
    for x in range(here.size - 2):
        across[x + 1] = here[x + 2] - here[x]
    across[0], across[-1] = here[1] - here[0], here[-1] - here[-2]
    values, lengths, cosines, sines = sums[0], sums[1], sums[2], sums[3]
    for x in range(here.size):
        values[x] += here[x]
    for x in range(here.size):
        gx, gy = across[x], below[x] - above[x]
        length = np.sqrt(gx * gx + gy * gy + np.float32(1e-12))
        inverse = np.float32(1) / length
        lengths[x] += length
        cosines[x] += (gx * gx - gy * gy) * inverse
        sines[x] += np.float32(2) * gx * gy * inverse


@kernel
def _channels(
    image: np.ndarray, colour: np.ndarray, means: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    rows, cols = image.shape[0] // 2, image.shape[1] // 2
    out = np.empty((len(means), rows, cols), np.float32)
    across = np.empty(image.shape[1], np.float32)
    sums, quarter = np.empty((4, across.size), np.float32), np.float32(0.25)
    for r in range(rows):
        sums.reshape(-1)[:] = 0
        for y in range(2 * r, 2 * r + 2):
            _add_row(image, y, across, sums)
        for k in range(4):
            source, target = sums[k], out[k, r]
            for c in range(cols):
                target[c] = quarter * (source[2 * c] + source[2 * c + 1])
        values, lengths, cosines, sines = out[0, r], out[1, r], out[2, r], out[3, r]
        for c in range(cols):
            values[c] = np.sqrt(values[c] if values[c] > 0 else np.float32(0))
        for c in range(cols):
            lengths[c] = np.sqrt(lengths[c])
            inverse = np.float32(1) / lengths[c]
            cosines[c] *= inverse
            sines[c] *= inverse
        if colour.size:
            upper, lower = colour[2 * r].reshape(-1), colour[2 * r + 1].reshape(-1)
            for c in range(cols):
                at = 6 * c
                blue = upper[at] + upper[at + 3] + lower[at] + lower[at + 3]
                green = upper[at + 1] + upper[at + 4] + lower[at + 1] + lower[at + 4]
                red = upper[at + 2] + upper[at + 5] + lower[at + 2] + lower[at + 5]
                out[4, r, c], out[5, r, c] = quarter * (red - green), quarter * (blue - green)
        for k in range(len(means)):
            target, mean, gain = out[k, r], means[k], gains[k]
            if k >= 4 and not colour.size:  # a grey frame says nothing about chroma
                target[:] = mean
            for c in range(cols):
                target[c] = (target[c] - mean) * gain
    return out
