"""How loops are compiled.

Kernels release the GIL and check no index: their callers pass C-contiguous arrays of the right
shapes. Inner loops run from zero over 1-D slices, which is the form that LLVM vectorises.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from streamdet.kernels.cache import cached
from streamdet.kernels.linking import linking_only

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
    """Compile a function that Python calls."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS | options)(function)
    return cast(F, cached(linking_only(dispatcher)))


def kernel_no_alloc(function: F) -> F:
    """A kernel that makes no array, and so need not count references to its slices.

    Those counts are atomic, and cost more than the arithmetic of a short loop.
    """
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """Compile a function that only kernels call, and that makes no array.

    It has no way in from Python, which is slow to compile. Given a kernel, this returns its twin.
    """
    function = getattr(function, "py_func", function)
    return cast(F, register_jitable(_nrt=False, **_OPTIONS)(function))


def inline_allocating(function: F) -> F:
    """Like `inline`, for a function that makes arrays."""
    return cast(F, register_jitable(**_OPTIONS)(function))
