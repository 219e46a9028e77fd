"""One window of features, cut at any angle and put on a standard scale."""

import numpy as np

from streamdet.kernels.jit import inline, kernel_no_alloc
from streamdet.kernels.simd import WIDTH, load_within, store

# A window whose deviation is this small a part of its mean holds only float32 rounding.
FLAT = 1e-5


@inline
def is_flat(energy: float, mean: float, count: float) -> bool:
    """`energy` is the sum of squared departures from `mean` over `count` values."""
    return energy <= count * FLAT * FLAT * (mean * mean + 1e-2)


@inline
def _copy(
    planes: np.ndarray, valid: np.ndarray, top: int, left: int, out: np.ndarray, present: np.ndarray
) -> None:
    """`cut`, for an upright window on the grid."""
    channels, height, width = planes.shape
    _, rows, cols = out.shape
    first, stop = max(-top, 0), min(rows, height - top)
    start, end = max(-left, 0), min(cols, width - left)
    for k in range(channels):
        for r in range(first, stop):
            source, target = (k * height + top + r) * width + left, (k * rows + r) * cols
            # The last vector overlaps the one before, so that none is written past the row.
            for c in range(0, cols if cols >= WIDTH else 0, WIDTH):
                at = min(c, cols - WIDTH)
                store(out, target + at, load_within(planes, source + at))
            for c in range(start, end if cols < WIDTH else 0):
                out[k, r, c] = planes[k, top + r, left + c]
    present.reshape(-1)[:] = True
    if not valid.size and stop - first == rows and end - start == cols:
        return
    for r in range(rows):
        line = present[r]
        for c in range(cols):
            line[c] = (first <= r) & (r < stop) & (start <= c) & (c < end)
        for c in range(start, end if valid.size and first <= r < stop else 0):
            line[c] = valid[top + r, left + c]
    flags = present.reshape(-1)
    for k in range(channels):
        plane = out[k].reshape(-1)
        for i in range(flags.size):
            value = plane[i]
            plane[i] = value if flags[i] else np.float32(0)


@kernel_no_alloc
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
    are zero. Channels are not mixed: see `Features.turning`.
    """
    channels, height, width = planes.shape
    _, rows, cols = out.shape
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    top, left = row - (rows - 1) / 2, col - (cols - 1) / 2
    if angle == 0 and top == int(top) and left == int(left):
        _copy(planes, valid, int(top), int(left), out, present)
        return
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
                out[k, r, c] = upper + (y - y0) * (lower - upper)


@inline
def mix_channels(window: np.ndarray, mixing: np.ndarray, out: np.ndarray) -> None:
    """out[i] = Σ_k mixing[i, k] · window[k], for flat planes."""
    for i in range(len(out)):
        target = out[i]
        target[:] = 0
        for k in range(len(window)):
            source, weight = window[k], mixing[i, k]
            for c in range(target.size if weight else 0):
                target[c] += weight * source[c]


@kernel_no_alloc
def standardise(window: np.ndarray, present: np.ndarray) -> int:
    """In place, give the present cells zero mean and unit variance over all channels together.

    Other cells become zero, as does a flat window. Returns the number of present cells.
    """
    values, weights = window.reshape(-1), present.reshape(-1)
    cells = np.int32(0)
    for i in range(weights.size):
        cells = np.int32(cells + weights[i])
    count = max(int(cells), 1) * len(window)
    total = energy = zero = np.float32(0)
    for k in range(len(window)):
        plane = values[k * weights.size :]
        for i in range(weights.size):
            value = plane[i]
            total += value if weights[i] else zero
    mean = np.float32(total / count)
    for k in range(len(window)):
        plane = values[k * weights.size :]
        for i in range(weights.size):
            value = plane[i] - mean
            plane[i] = value = value if weights[i] else zero
            energy += value * value
    gain = np.float32(0 if is_flat(float(energy), float(mean), count) else np.sqrt(count / energy))
    for i in range(values.size):
        values[i] *= gain
    return int(cells)


def unit_filter(window: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A copy of `window` with zero mean and unit norm over `mask`, and zero elsewhere."""
    h = np.array(window, np.float32, order="C")
    h /= np.abs(h).max() or 1
    return h / np.float32(np.sqrt(max(standardise(h, mask), 1) * len(h)))
