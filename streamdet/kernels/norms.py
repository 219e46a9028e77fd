"""Coarse feature planes, and the full-resolution energy under a window at each coarse position."""

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating, kernel
from streamdet.kernels.loops import sum_blocks
from streamdet.kernels.windows import is_flat

_STAIRS = 14  # steps along a mask's longer side; each costs the screen a pass over the frame


def _blocky(mask: np.ndarray, side: int) -> np.ndarray:
    """Each block of `side` cells takes its own mean."""
    for axis, length in enumerate(mask.shape):
        starts = np.arange(0, length, side)
        sizes = np.diff(starts, append=length)
        means = np.add.reduceat(mask, starts, axis) / np.expand_dims(sizes, 1 - axis)
        mask = means.repeat(sizes, axis)
    return mask


def mask_corners(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the filters into the fewest runs (sectors) in which one mask can stand for all.

    `masks` is (filters, rows, cols), from 0 to 1. Returns the sectors' bounds, and their masks as
    rows of (sector, row, col, weight): the sum under a mask is that weighted sum of an integral
    image. A rectangle has four such corners.
    """
    side = -(-max(masks.shape[1:]) // _STAIRS)
    for count in (1, 2, 4, 8, 16):
        runs = np.array_split(masks, min(count, len(masks)))
        means = [_blocky(run.mean(axis=0), side) for run in runs]
        shared = [mean >= 0.3 * mean.max() for mean in means]  # never empty
        agreement = min(
            (np.minimum(run, mask).sum((1, 2)) / np.maximum(run, mask).sum((1, 2)).clip(1)).min()
            for run, mask in zip(runs, shared, strict=True)
        )
        if agreement >= 0.55:
            break
    weights = np.diff(np.diff(np.pad(np.array(shared, int), ((0, 0), (1, 1), (1, 1))), axis=1))
    corners = np.column_stack([np.argwhere(weights), weights[weights != 0]])
    return np.cumsum([0] + [len(run) for run in runs]), np.ascontiguousarray(corners)


@inline
def _sum_row(plane: np.ndarray, top: int, reduce: int, lines: np.ndarray) -> None:
    """Put the columns' sums over `reduce` rows in `lines[0]`, and add their squares to `lines[1]`.

    The plane's last row and column repeat, to fill a partial block.
    """
    height, width = plane.shape
    sums, squares = lines[0], lines[1]
    sums[:] = 0
    for i in range(0, reduce, 2):  # two rows at once halve the stores
        upper, lower = plane[min(top + i, height - 1)], plane[min(top + i + 1, height - 1)]
        both = i + 1 < reduce
        for x in range(width):
            a, b = np.float64(upper[x]), np.float64(lower[x]) * both
            sums[x] += a + b
            squares[x] += a * a + b * b
    for x in range(width, sums.size):
        sums[x], squares[x] = sums[width - 1], squares[width - 1]


@inline_allocating
def _edge_means(sums: np.ndarray, reach: int) -> np.ndarray:
    """For each column of `sums`, the mean over the columns within `reach` of it."""
    depth, count = sums.shape
    running = np.zeros(count + 1)
    for c in range(count):
        total = running[c]
        for r in range(depth):
            total += sums[r, c]
        running[c + 1] = total
    means = np.empty(count)
    for c in range(count):
        start, stop = max(c - reach, 0), min(c + reach + 1, count)
        means[c] = (running[stop] - running[start]) / ((stop - start) * depth)
    return means


@kernel
def reduce_planes(
    planes: np.ndarray, reduce: int, pad_rows: int, pad_cols: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return block means, and integral images of the blocks' sums and sums of squares.

    The whole blocks have `pad` more on each side, and one more again at the bottom and right for a
    partial block. An exact score leaves out what is past the edge, which is the same as giving it
    the window's mean. So blocks past the edge take the mean of the background near them.
    """
    channels, height, width = planes.shape
    rows, cols = -(-height // reduce), -(-width // reduce)
    down, across = height // reduce + 2 * pad_rows + 1, width // reduce + 2 * pad_cols + 1
    coarse = np.empty((channels, down, across), np.float32)
    totals = np.zeros((2, down + 1, across + 1))  # at first, each block's own sums
    lines, blocks = np.empty((2, cols * reduce)), np.empty(cols)
    for r in range(rows):
        y = r + pad_rows
        lines[1] = 0
        for k in range(channels):
            _sum_row(planes[k], r * reduce, reduce, lines)
            sum_blocks(lines[0], reduce, blocks)
            means, sums = coarse[k, y, pad_cols:], totals[0, y + 1, pad_cols + 1 :]
            for c in range(cols):
                means[c] = blocks[c] * (1 / (reduce * reduce))
                sums[c] += blocks[c]
        sum_blocks(lines[1], reduce, totals[1, y + 1, pad_cols + 1 : pad_cols + 1 + cols])

    real = totals[0, pad_rows + 1 : pad_rows + 1 + rows, pad_cols + 1 : pad_cols + 1 + cols]
    deep, wide, cells = 2 * pad_rows + 1, 2 * pad_cols + 1, channels * reduce * reduce
    above, below = _edge_means(real[:deep], wide), _edge_means(real[-deep:], wide)
    before, after = _edge_means(real.T[:wide], deep), _edge_means(real.T[-wide:], deep)
    for y in range(down):
        r, sums, squares = y - pad_rows, totals[0, y + 1, 1:], totals[1, y + 1, 1:]
        inside, x = 0 <= r < rows, 0
        while x < across:
            if inside and x == pad_cols:
                x += cols
                continue
            c = min(max(x - pad_cols, 0), cols - 1)
            if inside:
                block = before[r] if x < pad_cols else after[r]
            else:
                block = above[c] if r < 0 else below[c]
            sums[x], squares[x] = block, block * block * (1 / cells)
            for k in range(channels):
                coarse[k, y, x] = block * (1 / cells)
            x += 1
        total = energy = 0.0
        upper, higher = totals[0, y, 1:], totals[1, y, 1:]
        for x in range(across):
            total, energy = total + sums[x], energy + squares[x]
            sums[x], squares[x] = upper[x] + total, higher[x] + energy
    return coarse, totals


@kernel
def window_gains(
    totals: np.ndarray, corners: np.ndarray, rows: int, cols: int, per_block: int
) -> np.ndarray:
    """Return (sectors, down, across): one over the norm of each window less its mean; 0 if flat."""
    down, across = totals.shape[1] - rows, totals.shape[2] - cols
    gains = np.empty((corners[-1, 0] + 1, down, across), np.float32)
    sums, squares = np.empty(across), np.empty(across)
    rounding = 1e-15 * totals[1, -1, -1]  # what the integral image cannot resolve
    stop = 0
    for sector in range(gains.shape[0]):
        start, count = stop, 0.0
        while stop < len(corners) and corners[stop, 0] == sector:
            count += corners[stop, 1] * corners[stop, 2] * corners[stop, 3] * per_block
            stop += 1
        for y in range(down):
            sums[:] = 0
            squares[:] = 0
            for i in range(start, stop):
                r, c, weight = y + corners[i, 1], corners[i, 2], float(corners[i, 3])
                first, second = totals[0, r, c:], totals[1, r, c:]
                for x in range(across):
                    sums[x] += weight * first[x]
                    squares[x] += weight * second[x]
            for x in range(across):
                mean = sums[x] * (1 / count)
                energy = squares[x] - mean * sums[x]
                gain = np.float32(1) / np.sqrt(np.float32(energy))
                gains[sector, y, x] = 0 if is_flat(energy - rounding, mean, count) else gain
    return gains
