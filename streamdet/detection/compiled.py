"""How the inner loops are compiled, and the loops that several stages share.

Kernels release the GIL and check no index: their callers pass C-contiguous arrays of the right
shapes. Inner loops run from zero over 1-D slices, which is the form that LLVM vectorises.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable)


# Sums may be reordered, but NaN and infinity keep their meaning. Inlined, a callee rounds alike
# whether it was just compiled or comes from the cache.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: F, **options: Any) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS, **options)(function))


def leaf(function: F) -> F:
    """A kernel that makes no array, and so need not count references to its slices.

    Those counts are atomic, and cost more than the arithmetic of a short loop.
    """
    return kernel(function, _nrt=False)


def inner(function: F) -> F:
    """A leaf that only kernels call. It has no way in from Python, which is slow to compile."""
    return cast(F, register_jitable(_nrt=False, **_OPTIONS)(function))


def maker(function: F) -> F:
    """Like `inner`, for a function that makes arrays."""
    return cast(F, register_jitable(**_OPTIONS)(function))


@maker
def scratch(size: int) -> np.ndarray:
    """Room for `size` float32 values that starts on a cache line."""
    room = np.empty(size + 16, np.float32)
    start = np.int64(-np.int64(room.ctypes.data) % 64) // 4
    return room[start : start + size]


@inner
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


@inner
def vertex(before: float, at: float, after: float) -> float:
    """Where the parabola through three evenly spaced scores peaks, from -0.5 to 0.5."""
    curvature = 2 * at - before - after
    if not 0 < curvature < np.inf:
        return 0.0
    return min(0.5, max(-0.5, 0.5 * (after - before) / curvature))
