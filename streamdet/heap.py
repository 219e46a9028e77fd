"""Telling glibc's allocator what a detector does with memory. Elsewhere this does nothing.

Left alone, glibc gives a frame's working arrays back to the kernel after every frame, and faulting
them in again can take as long as the search. Yet it keeps what a reload has finished with.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_loading = threading.Event()


def keep_freed_blocks() -> None:
    """From now on, or from the end of `loading`, freed blocks are kept for reuse."""
    if _glibc and not _loading.is_set():
        _glibc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it takes
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2**26)


@contextmanager
def loading() -> Iterator[None]:
    """Inside, large blocks go back to the kernel once freed."""
    _loading.set()
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, 2**17)
    try:
        yield
    finally:
        _loading.clear()
        if _glibc:
            _glibc.malloc_trim(0)
        keep_freed_blocks()
