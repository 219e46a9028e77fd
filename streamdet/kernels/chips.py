"""Square chips of pixels, cut at any pose and put on a standard scale, as a network sees them."""

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating, kernel, kernel_no_alloc
from streamdet.kernels.simd import (
    WIDTH,
    filled,
    interpolate_colour,
    interpolate_grey,
    load,
    store,
    within,
)


def octave_for(step: np.ndarray) -> np.ndarray:
    """How often to halve a picture before taking samples `step` pixels apart."""
    return np.log2(np.maximum(step * (4 / 3), 1)).astype(np.int64)


@inline_allocating
def new_scratch(side: int) -> np.ndarray:
    """What `cut_chip` works in: each column's number, and room for a row."""
    scratch = np.empty((2, side + WIDTH), np.float32)
    for c in range(side + WIDTH):
        scratch[0, c] = c
    return scratch


@inline
def cut_chip(
    image: np.ndarray,
    pose: np.ndarray,
    unit: float,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill `out`, (side, side, channels), from `image`, whose pixels are `unit` frame pixels wide.

    `pose` is 2×3, and takes (right, down, 1) from the chip's centre, in its pixels, to the frame's
    (x, y). The image's edges are repeated.
    """
    (rows, cols, depth), side, channels = image.shape, len(out), out.shape[2]
    half, line = (side - 1) / 2, scratch[1]
    right, down = filled(pose[0, 0] / unit), filled(pose[1, 0] / unit)
    for r in range(side):
        x0 = filled((pose[0, 2] + 0.5 - half * pose[0, 0] + (r - half) * pose[0, 1]) / unit - 0.5)
        y0 = filled((pose[1, 2] + 0.5 - half * pose[1, 0] + (r - half) * pose[1, 1]) / unit - 0.5)
        for k in range(channels):
            for c in range(0, side if k < depth else 0, WIDTH):
                x = within(x0 + load(scratch, c) * right, cols)
                y = within(y0 + load(scratch, c) * down, rows)
                if min(rows, cols) < 2:  # too thin to interpolate, or to show anything
                    store(line, c, filled(0))
                elif depth == 1:
                    store(line, c, interpolate_grey(image, 0, x, y))
                else:
                    store(line, c, interpolate_colour(image, k, x, y))
            for c in range(side):
                out[r, c, k] = line[c]


@kernel
def cut_chips(
    image: np.ndarray, unit: float, poses: np.ndarray, wanted: np.ndarray, out: np.ndarray
) -> None:
    scratch = new_scratch(out.shape[1])
    for n in range(len(poses)):
        if wanted[n]:
            cut_chip(image, poses[n], unit, out[n], scratch)


@kernel_no_alloc
def standardise_chips(chips: np.ndarray, floor: float) -> None:
    """In place, take off each chip's mean and divide by its spread plus `floor`.

    With the floor, a faint chip stays faint.
    """
    for n in range(len(chips)):
        values, total, energy = chips[n].reshape(-1), np.float32(0), np.float32(0)
        for i in range(values.size):
            total += values[i]
        mean = total / np.float32(values.size)
        for i in range(values.size):
            values[i] -= mean
            energy += values[i] * values[i]
        gain = np.float32(1 / (np.sqrt(energy / values.size) + floor))
        for i in range(values.size):
            values[i] *= gain
