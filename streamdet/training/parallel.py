"""Spreads training's loops over the cores. The results do not depend on how many there are."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from typing import TypeVar

from streamdet.cores import usable_cores

T = TypeVar("T")
R = TypeVar("R")
_THREADS = min(usable_cores(), 4)  # more would only wait for the GIL


@cache
def _pool() -> ThreadPoolExecutor:
    """One for the process, since each thread keeps FFT plans of its own."""
    return ThreadPoolExecutor(_THREADS, "streamdet-training")


if hasattr(os, "register_at_fork"):  # a forked child has the pool but none of its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`[function(item) for item in items]`. `function` must not itself call `each`."""
    items = list(items)
    size = len(items) // (8 * _THREADS) + 1
    runs = (items[i : i + size] for i in range(0, len(items), size))
    return list(chain.from_iterable(_pool().map(lambda run: list(map(function, run)), runs)))
