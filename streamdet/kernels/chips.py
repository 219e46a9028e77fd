"""Square chips of pixels, cut at any pose and put on a standard scale, as a network sees them."""

import numpy as np

from streamdet.kernels.jit import inline, kernel_no_alloc


def octave_for(step: np.ndarray) -> np.ndarray:
    """How often to halve a picture before taking samples `step` pixels apart."""
    return np.log2(np.maximum(step * (4 / 3), 1)).astype(np.int64)


@inline
def cut_chip(image: np.ndarray, pose: np.ndarray, unit: float, out: np.ndarray) -> None:
    """Fill `out`, (side, side, channels), from `image`, whose pixels are `unit` frame pixels wide.

    `pose` is 2×3, and takes (right, down, 1) from the chip's centre, in its pixels, to the frame's
    (x, y). The image's edges are repeated.
    """
    (rows, cols, depth), side, channels = image.shape, len(out), out.shape[2]
    source, target, half = image.reshape(-1), out.reshape(-1), (len(out) - 1) / 2
    right, down = np.float32(pose[0, 0] / unit), np.float32(pose[1, 0] / unit)
    last_x, last_y, zero = np.float32(cols - 1), np.float32(rows - 1), np.float32(0)
    for r in range(side):
        x0 = np.float32(
            (pose[0, 2] + 0.5 - half * pose[0, 0] + (r - half) * pose[0, 1]) / unit - 0.5
        )
        y0 = np.float32(
            (pose[1, 2] + 0.5 - half * pose[1, 0] + (r - half) * pose[1, 1]) / unit - 0.5
        )
        for c in range(side):
            x, y = x0 + np.float32(c) * right, y0 + np.float32(c) * down
            x, y = x if x > zero else zero, y if y > zero else zero
            x, y = x if x < last_x else last_x, y if y < last_y else last_y
            left, top = np.int64(x), np.int64(y)
            u, v = x - np.float32(left), y - np.float32(top)
            beside, below = depth * (left < cols - 1), cols * depth * (top < rows - 1)
            for k in range(channels):
                at = (top * cols + left) * depth + (k if k < depth else 0)
                a, b = source[np.uint64(at)], source[np.uint64(at + beside)]
                p, q = source[np.uint64(at + below)], source[np.uint64(at + below + beside)]
                a, p = a + u * (b - a), p + u * (q - p)
                target[np.uint64((r * side + c) * channels + k)] = a + v * (p - a)


@kernel_no_alloc
def cut_chips(
    image: np.ndarray, unit: float, poses: np.ndarray, wanted: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(poses)):
        if wanted[n]:
            cut_chip(image, poses[n], unit, out[n])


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
