"""Square chips of pixels, cut at any pose and put on a standard scale, as a network sees them."""

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating, kernel, kernel_no_alloc


def octave_for(step: np.ndarray) -> np.ndarray:
    """How often to halve a picture before taking samples `step` pixels apart."""
    return np.log2(np.maximum(step * (4 / 3), 1)).astype(np.int64)


@inline_allocating
def new_scratch(side: int) -> tuple[np.ndarray, np.ndarray]:
    """What `cut_chip` works in."""
    return np.empty((4, side), np.uint32), np.empty((2, side), np.float32)


@inline
def cut_chip(
    image: np.ndarray,
    pose: np.ndarray,
    unit: float,
    out: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> None:
    """Fill `out`, (side, side, channels), from `image`, whose pixels are `unit` frame pixels wide.

    `pose` is 2×3, and takes (right, down, 1) from the chip's centre, in its pixels, to the frame's
    (x, y). The image's edges are repeated.
    """
    (rows, cols, depth), side, channels = image.shape, len(out), out.shape[2]
    half, (corners, parts), pixels = (side - 1) / 2, scratch, image.reshape(-1)
    right, down = np.float32(pose[0, 0] / unit), np.float32(pose[1, 0] / unit)
    last_x, last_y, zero = np.float32(cols - 1), np.float32(rows - 1), np.float32(0)
    beside, below, none = np.int32(depth), np.int32(cols * depth), np.int32(0)
    first, second, third, fourth, us, vs = (
        corners[0],
        corners[1],
        corners[2],
        corners[3],
        parts[0],
        parts[1],
    )
    for r in range(side):
        x0 = np.float32(
            (pose[0, 2] + 0.5 - half * pose[0, 0] + (r - half) * pose[0, 1]) / unit - 0.5
        )
        y0 = np.float32(
            (pose[1, 2] + 0.5 - half * pose[1, 0] + (r - half) * pose[1, 1]) / unit - 0.5
        )
        # Two loops, because the first vectorises.
        for c in range(side):
            x, y = x0 + np.float32(np.int32(c)) * right, y0 + np.float32(np.int32(c)) * down
            x, y = x if x > zero else zero, y if y > zero else zero
            x, y = x if x < last_x else last_x, y if y < last_y else last_y
            left, top = np.int32(x), np.int32(y)
            us[c], vs[c] = x - np.float32(left), y - np.float32(top)
            at = top * below + left * beside
            across, under = beside if x < last_x else none, below if y < last_y else none
            first[c], second[c], third[c], fourth[c] = (
                at,
                at + across,
                at + under,
                at + across + under,
            )
        for k in range(channels):
            source, target = pixels[k if k < depth else 0 :], out[r, :, k]
            for c in range(side):
                a, b, p, q = (
                    source[first[c]],
                    source[second[c]],
                    source[third[c]],
                    source[fourth[c]],
                )
                a, p = a + us[c] * (b - a), p + us[c] * (q - p)
                target[c] = a + vs[c] * (p - a)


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
