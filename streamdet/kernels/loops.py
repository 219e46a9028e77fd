"""Small loops that many kernels use."""

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating


@inline_allocating
def scratch(size: int) -> np.ndarray:
    """Room for `size` float32 values that starts on a cache line."""
    room = np.empty(size + 16, np.float32)
    start = np.int64(-np.int64(room.ctypes.data) % 64) // 4
    return room[start : start + size]


@inline
def sum_blocks(line: np.ndarray, size: int, out: np.ndarray) -> None:
    """The sum of each run of `size` values. Only a constant stride vectorises."""
    if size == 4:
        for c in range(out.size):
            out[c] = line[4 * c] + line[4 * c + 1] + line[4 * c + 2] + line[4 * c + 3]
    elif size == 3:
        for c in range(out.size):
            out[c] = line[3 * c] + line[3 * c + 1] + line[3 * c + 2]
    elif size == 2:
        for c in range(out.size):
            out[c] = line[2 * c] + line[2 * c + 1]
    else:
        out[:] = 0
        for i in range(size):
            for c in range(out.size):
                out[c] += line[np.uint64(size * c + i)]


@inline
def vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three evenly spaced scores peaks, from -0.5 to 0.5."""
    curvature = 2 * at - before - after
    if not 0 < curvature < np.inf:
        return 0.0
    return min(0.5, max(-0.5, 0.5 * (after - before) / curvature))
