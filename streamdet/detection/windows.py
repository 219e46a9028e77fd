"""One window of features, cut at any angle and put on a standard scale."""

import numpy as np

from streamdet.bank import ORIENTATIONS
from streamdet.detection.compiled import kernel

# A window whose deviation is this small a part of its mean holds only float32 rounding.
FLAT = 1e-5


@kernel
def is_flat(energy: float, mean: float, count: float) -> bool:
    """`energy` is the sum of squared departures from `mean` over `count` values."""
    return energy <= count * FLAT * FLAT * (mean * mean + 1e-2)


@kernel
def cut(
    planes: np.ndarray,
    valid: np.ndarray,
    row: float,
    col: float,
    angle: float,
    out: np.ndarray,
    present: np.ndarray,
) -> None:
    """Fill `out` with the upright view of an object centred at (row, col) and turned by `angle`.

    `out` is (channels, rows, cols). `present` (rows, cols) says which cells had data; the others
    are zero. Orientation channels turn with the window.
    """
    channels, height, width = planes.shape
    _, rows, cols = out.shape
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    top, left = row - (rows - 1) / 2, col - (cols - 1) / 2
    whole = angle == 0 and top == int(top) and left == int(left)
    if whole and not valid.size and 0 <= top <= height - rows and 0 <= left <= width - cols:
        present[:] = True
        for k in range(channels):
            for r in range(rows):
                line = planes[k, int(top) + r, int(left) :]
                for c in range(cols):
                    out[k, r, c] = line[c]
        return
    shift = (-angle * ORIENTATIONS / 180) % ORIENTATIONS if channels == ORIENTATIONS else 0.0
    steps, blend = int(shift), shift - int(shift)
    values = np.empty(2 * channels + 1, np.float32)
    for r in range(rows):
        for c in range(cols):
            u, v = c - (cols - 1) / 2, r - (rows - 1) / 2
            x, y = col + u * cos + v * sin, row - u * sin + v * cos
            inside = -0.5 < x < width - 0.5 and -0.5 < y < height - 0.5
            present[r, c] = inside and (not valid.size or valid[int(y + 0.5), int(x + 0.5)])
            if not present[r, c]:
                for k in range(channels):
                    out[k, r, c] = 0
                continue
            x, y = max(x, 0.0), max(y, 0.0)
            x0, y0 = int(x), int(y)
            x1, y1 = min(x0 + 1, width - 1), min(y0 + 1, height - 1)
            for k in range(channels):
                upper = planes[k, y0, x0] + (x - x0) * (planes[k, y0, x1] - planes[k, y0, x0])
                lower = planes[k, y1, x0] + (x - x0) * (planes[k, y1, x1] - planes[k, y1, x0])
                values[k] = values[k + channels] = upper + (y - y0) * (lower - upper)
            values[-1] = values[0]
            for k in range(channels):
                out[k, r, c] = (1 - blend) * values[k + steps] + blend * values[k + steps + 1]


@kernel
def standardise(window: np.ndarray, present: np.ndarray) -> int:
    """In place, give the present cells zero mean and unit variance over all channels together.

    Other cells become zero, as does a flat window. Returns the number of present cells.
    """
    planes, weights = window.reshape(window.shape[0], -1), present.ravel()
    cells = 0
    for i in range(weights.size):
        cells += weights[i]
    count = max(cells, 1) * planes.shape[0]
    total = energy = np.float32(0)
    for plane in planes:
        for i in range(weights.size):
            total += plane[i] * np.float32(weights[i])
    mean = np.float32(total / count)
    for plane in planes:
        for i in range(weights.size):
            plane[i] = (plane[i] - mean) * np.float32(weights[i])
            energy += plane[i] * plane[i]
    gain = np.float32(0 if is_flat(float(energy), float(mean), count) else np.sqrt(count / energy))
    for plane in planes:
        for i in range(weights.size):
            plane[i] *= gain
    return cells


def unit_filter(window: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A copy of `window` with zero mean and unit norm over `mask`, and zero elsewhere."""
    h = np.array(window, np.float32, order="C")
    h /= np.abs(h).max() or 1
    return h / np.float32(np.sqrt(max(standardise(h, mask), 1) * len(h)))
