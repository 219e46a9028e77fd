"""A template's blocks against a frame: their correlations, and a step towards a better pose.

A block is BLOCK points of the template that lie together. Each is correlated on its own, so light
need only be even across one block, and whatever covers a block spoils no other.

Places are complex numbers, x + iy. A pose (z, m) puts the template's point w at z + m·w.
"""

from typing import NamedTuple

import numpy as np

from streamdet.kernels.jit import inline
from streamdet.kernels.simd import (
    WIDTH,
    filled,
    interpolate_colour,
    interpolate_grey,
    load,
    lower,
    store,
    total,
    within,
)

BLOCK = 32  # six points a side, less the corners
# The rows of a block: its points; its values, at zero mean and unit norm; how those change with x,
# y, size and angle; and two tilts, whose energy in the frame is discounted as uneven light.
X, Y, VALUES, SLOPES, TILTS, ROWS = 0, 1, 2, 3, 7, 9
FACTS = np.dtype(
    [
        ("weight", "f4"),  # in the score
        ("area", "f4"),  # that its points stand for
        ("mean", "f4"),  # of its values, as they were
        ("norm", "f4"),
        ("colour", "f4", (3,)),  # a unit vector: how blue, green and red follow the values; or 0
        ("hessian", "f4", (16,)),
    ]
)
# What was seen of a block.
SEEN = np.dtype(
    [
        ("match", "f4"),  # the correlation, or NaN if the frame has no data there
        ("mean", "f4"),
        ("norm", "f4"),
        ("slopes", "f4", (4,)),
        ("absent", "f4"),  # how many of its points have no data
        ("samples", "f4", (BLOCK,)),
    ]
)
_MOST_ABSENT = BLOCK // 4
_JITTER = 0.2  # pixels
_ROUNDING = 1e-5  # of a block's mean: a smaller deviation is float32's own


class View(NamedTuple):
    """One octave of a frame. It is at least two pixels a side."""

    pixels: np.ndarray  # (rows, cols, 1 or 3)
    present: np.ndarray  # (rows, cols, 1): the part of each that has data; empty if all have
    unit: float  # frame pixels a side of one of them


@inline
def _sample(
    view: View,
    mix: tuple[float, float, float],
    blocks: np.ndarray,
    z: complex,
    m: complex,
    seen: np.ndarray,
) -> None:
    (pixels, present, unit), (rows, cols, channels) = view, view.pixels.shape
    x0, y0 = filled((z.real + 0.5) / unit - 0.5), filled((z.imag + 0.5) / unit - 0.5)
    a, b, zero, one = filled(m.real / unit), filled(m.imag / unit), filled(0), filled(1)
    for n in range(len(blocks)):
        absent = zero
        for i in range(0, BLOCK, WIDTH):
            u, v = load(blocks[n], X * BLOCK + i), load(blocks[n], Y * BLOCK + i)
            u, v = x0 + a * u - b * v, y0 + b * u + a * v
            x, y = within(u, cols), within(v, rows)
            absent += lower((u - x) * (u - x) + (v - y) * (v - y), one)
            if present.size:
                absent += one - interpolate_grey(present, 0, x, y)
            if channels == 1:
                f = interpolate_grey(pixels, 0, x, y)
            else:
                f = zero
                for k in range(3):
                    if mix[k]:
                        f += filled(mix[k]) * interpolate_colour(pixels, k, x, y)
            store(seen[n].samples, i, f)
        seen[n].absent = total(absent)


@inline
def correlate(
    view: View,
    mix: tuple[float, float, float],
    blocks: np.ndarray,
    z: complex,
    m: complex,
    seen: np.ndarray,
) -> None:
    """Fill `seen` for `blocks` at a pose. Of a colour frame, take that `mix` of its channels."""
    _sample(view, mix, blocks, z, m, seen)  # apart, since each loop needs all the registers
    for n in range(len(blocks)):
        sums = squares = match = s0 = s1 = s2 = s3 = t0 = t1 = filled(0)
        out = seen[n]
        level = out.samples[0]  # taking one off keeps the sums exact
        for i in range(0, BLOCK, WIDTH):
            f, at = load(out.samples, i) - filled(level), n * ROWS * BLOCK + i
            sums, squares = sums + f, squares + f * f
            match += f * load(blocks, at + VALUES * BLOCK)
            s0 += f * load(blocks, at + SLOPES * BLOCK)
            s1 += f * load(blocks, at + (SLOPES + 1) * BLOCK)
            s2 += f * load(blocks, at + (SLOPES + 2) * BLOCK)
            s3 += f * load(blocks, at + (SLOPES + 3) * BLOCK)
            t0 += f * load(blocks, at + TILTS * BLOCK)
            t1 += f * load(blocks, at + (TILTS + 1) * BLOCK)
        mean = total(sums) * np.float32(1 / BLOCK)
        energy = total(squares) - np.float32(BLOCK) * mean * mean
        energy -= total(t0) * total(t0) + total(t1) * total(t1)
        flat = energy <= np.float32(BLOCK * _ROUNDING**2) * (level * level + np.float32(1e-2))
        norm = np.float32(0) if flat else np.sqrt(energy)
        gain = np.float32(0) if flat else np.float32(1) / norm
        out.match = total(match) * gain if out.absent <= _MOST_ABSENT else np.float32(np.nan)
        out.mean, out.norm = mean + level, norm
        out.slopes[0], out.slopes[1] = total(s0) * gain, total(s1) * gain
        out.slopes[2], out.slopes[3] = total(s2) * gain, total(s3) * gain


@inline
def solve(
    facts: np.ndarray,
    seen: np.ndarray,
    damping: float,
    springs: tuple[float, float],
    stretch: tuple[float, float],
    system: np.ndarray,
) -> None:
    """A Gauss-Newton step in x, y, size and angle, left in the last column of `system` (4, 5).

    A block counts by the inverse of its own residual, which is least squares where noise differs
    from block to block. `springs` pull size and angle back by their `stretch`. They and the
    `damping` are relative to the stiffness of x and y.
    """
    inverse, count = 0.0, 0
    for n in range(len(facts)):
        if seen[n].match > 0:
            inverse += 1 / (1.003 - seen[n].match ** 2)
            count += 1
    # No block may count for much more than the good ones do, by the luck of its few points.
    floor = np.float32(0.5 * count / inverse if count else 1)
    for i in range(4):
        for j in range(5):
            system[i, j] = 0
    for n in range(len(facts)):
        match = seen[n].match
        if match > 0:
            square = match * match
            # Interpolation errs more where a block is sharper.
            jitter = np.float32(_JITTER**2) * (facts[n].hessian[0] + facts[n].hessian[5])
            weight = square * square / (np.float32(1) - square + floor + jitter)
            pull = weight / max(match, np.float32(0.7))
            for i in range(4):
                for j in range(4):
                    system[i, j] += weight * facts[n].hessian[4 * i + j]
                system[i, 4] += pull * seen[n].slopes[i]
    trace = system[0, 0] + system[1, 1] + 1e-20
    for i in range(4):
        system[i, i] += trace * damping
    for i in range(2):
        system[2 + i, 2 + i] += trace * springs[i]
        system[2 + i, 4] += trace * springs[i] * stretch[i]
    for i in range(4):  # it is positive definite, so needs no pivoting
        for j in range(4, i - 1, -1):
            system[i, j] /= system[i, i]
        for k in range(4):
            for j in range(4, i - 1 if k != i else 4, -1):
                system[k, j] -= system[k, i] * system[i, j]
