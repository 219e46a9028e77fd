"""Coarse feature planes, and the full-resolution energy under a window at each coarse position."""

import numpy as np

from streamdet.detection.compiled import kernel, sum_blocks
from streamdet.detection.windows import is_flat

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
        shared = [mean > 0.3 * mean.max() for mean in means]
        agreement = min(
            (np.minimum(run, mask).sum((1, 2)) / np.maximum(run, mask).sum((1, 2)).clip(1)).min()
            for run, mask in zip(runs, shared, strict=True)
        )
        if agreement >= 0.55:
            break
    weights = np.diff(np.diff(np.pad(np.array(shared, int), ((0, 0), (1, 1), (1, 1))), axis=1))
    corners = np.column_stack([np.argwhere(weights), weights[weights != 0]])
    return np.cumsum([0] + [len(run) for run in runs]), np.ascontiguousarray(corners)


@kernel
def reduce_planes(
    planes: np.ndarray, reduce: int, pad_rows: int, pad_cols: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return block means, and integral images of the blocks' sums and sums of squares.

    The edge blocks repeat `pad` times outwards, and once more at the bottom and right to stand
    for a last, partial block.
    """
    channels, height, width = planes.shape
    rows, cols = height // reduce, width // reduce
    down, across = rows + 2 * pad_rows + 1, cols + 2 * pad_cols + 1
    coarse = np.empty((channels, down, across), np.float32)
    totals = np.zeros((2, down + 1, across + 1))
    sums, squares = np.empty(width), np.empty(width)
    blocks = np.empty((3, cols))  # sums and squares over all channels; sums of one
    last = -1
    for y in range(down):
        r = min(max(y - pad_rows, 0), rows - 1)
        if r != last:
            blocks[:] = 0
            squares[:] = 0
        for k in range(channels):
            line = coarse[k, y]
            if r == last:
                for x in range(across):
                    line[x] = coarse[k, y - 1, x]
                continue
            sums[:] = 0
            for i in range(reduce):
                cells = planes[k, r * reduce + i]
                for x in range(width):
                    value = np.float64(cells[x])
                    sums[x] += value
                    squares[x] += value * value
            sum_blocks(sums, reduce, blocks[2])
            inner = line[pad_cols:]
            for c in range(cols):
                inner[c] = blocks[2, c] * (1 / (reduce * reduce))
                blocks[0, c] += blocks[2, c]
            line[:pad_cols] = inner[0]
            inner[cols:] = inner[cols - 1]
        if r != last:
            sum_blocks(squares, reduce, blocks[1])
        last = r
        total = energy = 0.0
        for x in range(across):
            c = min(max(x - pad_cols, 0), cols - 1)
            total += blocks[0, c]
            energy += blocks[1, c]
            totals[0, y + 1, x + 1] = totals[0, y, x + 1] + total
            totals[1, y + 1, x + 1] = totals[1, y, x + 1] + energy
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
