"""The directions of edges and lines, whatever the light: the features of a template."""

import cv2
import numpy as np
from pydantic import Field

from streamdet.features.protocol import Features
from streamdet.kernels.jit import kernel

LUMA = (0.114, 0.587, 0.299)
_LIGHT = 1.5  # the σ, in pixels of half a cell, of the blur that stands for the lighting
_DOUBLED = 0.7  # the weight of the last two channels
_SPARSE = 0.2  # a region whose directions cancel to less is not amplified to full length
_AROUND = np.array([1, 2, 1], "f4") / 4
# By `pool`: how pixels are summed into a cell along each axis.
_TAPS = {1: np.array([0, 1, 6, 1, 0, 0], "f4") / 8, 2: np.array([1, 4, 9, 9, 4, 1], "f4") / 28}


class Direction(Features):
    """The cosine and sine of the gradient's angle, and of twice that angle, averaged over a cell.

    The first pair tells which side of an edge is bright. The second also sees thin lines, whose
    two sides cancel in the first.
    """

    kind: str = "direction"
    # The weights of blue, green and red, where brightness alone would not show the object.
    mix: tuple[float, float, float] | None = None
    faint: float = Field(default=0.0005, gt=0)  # in spreads a pixel: less is not fully amplified

    support = 3
    cells_across = 12

    @property
    def channels(self) -> int:
        return 4

    @property
    def colour(self) -> bool:
        return self.mix is not None

    @property
    def pool(self) -> int:
        return min(self.cell, 2)

    def detail(self, image: np.ndarray) -> np.ndarray:
        """The one plane whose gradients count."""
        image = mixed(image, self.mix)
        return image - cv2.GaussianBlur(image, (7, 7), _LIGHT, borderType=cv2.BORDER_REPLICATE)

    def planes(self, image: np.ndarray) -> np.ndarray:
        out = _directions(self.detail(image), self.faint, self.pool, _TAPS[self.pool])
        energy = np.einsum("kij,kij->ij", out, out)
        out /= np.sqrt(cv2.sepFilter2D(energy, -1, _AROUND, _AROUND, delta=_SPARSE**2))
        return out

    def turning(self, degrees: np.ndarray) -> np.ndarray:
        out = np.zeros((len(degrees), 4, 4), np.float32)
        for k, turn in ((0, np.radians(degrees)), (2, 2 * np.radians(degrees))):
            out[:, k, k] = out[:, k + 1, k + 1] = np.cos(turn)
            out[:, k + 1, k], out[:, k, k + 1] = np.sin(turn), -np.sin(turn)
        return out

    def picture(self, h: np.ndarray) -> np.ndarray:
        """Hue is the direction in which brightness rises, and value the weight of the cell."""
        hue, value = np.degrees(np.arctan2(h[1], h[0])) % 360, np.linalg.norm(h, axis=0)
        colours = np.dstack([hue, np.ones_like(hue), value / (value.max() or 1)])
        return 255 * cv2.cvtColor(colours.astype(np.float32), cv2.COLOR_HSV2BGR)


def mixed(image: np.ndarray, mix: tuple[float, float, float] | None) -> np.ndarray:
    """One plane from a grey or BGR image. Without a `mix` it is the brightness."""
    if image.ndim == 2:
        return image
    if mix is None:
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return cv2.transform(image, np.array([mix]))


@kernel
def _directions(image: np.ndarray, faint: float, pool: int, taps: np.ndarray) -> np.ndarray:
    """(4, rows // pool, cols // pool). The image's outermost pixels have no direction."""
    height, width = image.shape
    out = np.empty((4, height // pool, width // pool), np.float32)
    # The last six rows of directions, with two pixels before each and three after.
    ring, line = np.zeros((4, 6, width + 5), np.float32), np.empty(width + 5, np.float32)
    sums = np.empty(width, np.float32)
    floor, side, middle = np.float32(faint * faint), np.float32(3 / 32), np.float32(10 / 32)
    t0, t1, t2, t3, t4, t5 = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]
    for y in range(1, height + 3):
        cos, sin = ring[0, y % 6, 3:], ring[1, y % 6, 3:]
        cos2, sin2 = ring[2, y % 6, 3:], ring[3, y % 6, 3:]
        within = np.float32(y < height - 1)
        a, b, c = (
            image[min(y - 1, height - 1)],
            image[min(y, height - 1)],
            image[min(y + 1, height - 1)],
        )
        for x in range(width - 2):  # Scharr's gradient
            gx = side * (a[x + 2] - a[x] + c[x + 2] - c[x]) + middle * (b[x + 2] - b[x])
            gy = side * (c[x] - a[x] + c[x + 2] - a[x + 2]) + middle * (c[x + 1] - a[x + 1])
            gain = within / np.sqrt(gx * gx + gy * gy + floor)
            cos[x], sin[x] = gx * gain, gy * gain
        for x in range(width - 2):
            cos2[x] = np.float32(_DOUBLED) * (cos[x] * cos[x] - sin[x] * sin[x])
            sin2[x] = np.float32(2 * _DOUBLED) * cos[x] * sin[x]
        if y < 3 or (y - 3) % pool or (y - 3) // pool >= out.shape[1]:
            continue
        for k in range(4):
            r0, r1, r2 = ring[k, (y + 1) % 6], ring[k, (y + 2) % 6], ring[k, (y + 3) % 6]
            r3, r4, r5 = ring[k, (y + 4) % 6], ring[k, (y + 5) % 6], ring[k, y % 6]
            for x in range(width + 5):
                line[x] = (
                    t0 * r0[x] + t1 * r1[x] + t2 * r2[x] + t3 * r3[x] + t4 * r4[x] + t5 * r5[x]
                )
            for x in range(width):
                before = t0 * line[x] + t1 * line[x + 1] + t2 * line[x + 2]
                sums[x] = before + t3 * line[x + 3] + t4 * line[x + 4] + t5 * line[x + 5]
            cells = out[k, (y - 3) // pool]
            for x in range(cells.size):
                cells[x] = sums[np.uint64(x * pool)]
    return out
