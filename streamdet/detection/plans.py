"""FFTW plans, and the wisdom that makes them quick to build again."""

import threading
from typing import NamedTuple

import numpy as np
import pyfftw

# Powers of two run 40% faster a pixel than the sizes between them.
TILE_SIZES = (32, 64, 128, 256, 512, 1024, 2048)
# Spare columns keep the rows of a tile from falling into the same cache sets.
ROW_PADDING = 4

_local = threading.local()


class Transform(NamedTuple):
    """An in-place, unnormalised transform of several square complex tiles."""

    plan: pyfftw.FFTW
    values: np.ndarray  # (count, size, 2 · (size + ROW_PADDING)) float32: real, imaginary, ...


def transform(size: int, count: int, forward: bool) -> Transform:
    """This thread's own plan and buffer.

    They outlive any one bank, so a reload destroys no plan under FFTW's planner lock.
    """
    cache = _local.__dict__
    key = f"{size} {count} {forward}"
    if key not in cache:
        buffer = pyfftw.empty_aligned((count, size, size + ROW_PADDING), np.complex64, n=64)
        tiles = buffer[:, :, :size]
        # FFTW has ready-made code up to 128 points, where measuring finds nothing better.
        effort = "FFTW_MEASURE" if size > 128 else "FFTW_ESTIMATE"
        direction = "FFTW_FORWARD" if forward else "FFTW_BACKWARD"
        plan = pyfftw.FFTW(tiles, tiles, axes=(1, 2), direction=direction, flags=(effort,))
        buffer[:] = 0
        cache[key] = Transform(plan, buffer.view(np.float32))
    return cache[key]


def export_wisdom() -> bytes:
    """What FFTW has learnt about this machine, for `import_wisdom` in a later run."""
    return b"\0".join(pyfftw.export_wisdom())


def import_wisdom(wisdom: bytes) -> None:
    """Offer FFTW earlier wisdom. It ignores what is damaged or is from another build."""
    pyfftw.import_wisdom((*wisdom.split(b"\0"), b"", b"")[:3])
