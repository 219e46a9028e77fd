"""FFTW plans, and the wisdom that makes them quick to build again."""

import threading

import numpy as np
import pyfftw

# Powers of two run 40% faster a pixel than the sizes between them.
TILE_SIZES = (32, 64, 128, 256, 512, 1024, 2048)
# Spare columns keep the rows of a tile from falling into the same cache sets.
ROW_PADDING = 4
# Planning changes the wisdom, and pyFFTW takes no lock to read or add to it.
_planner = threading.Lock()


class Transform:
    """In-place, unnormalised transforms of several complex tiles, `size` wide.

    `values` is (count, rows, 2 · (size + ROW_PADDING)) float32: real, imaginary, real, ...
    """

    def __init__(self, size: int, count: int, forward: bool, rows: int) -> None:
        buffer = pyfftw.zeros_aligned((count, rows, size + ROW_PADDING), np.complex64, n=64)
        self.values = buffer.view(np.float32)
        self._tiles = buffer[:, :, :size]
        self._direction = "FFTW_FORWARD" if forward else "FFTW_BACKWARD"
        self._plans: dict[int, list[pyfftw.FFTW]] = {}

    def plans(self, cols: int | None = None) -> list[pyfftw.FFTW]:
        """To execute in turn, for the first `cols` columns. Making new ones clears `values`."""
        size = self._tiles.shape[2]
        cols = size if cols is None or cols > 0.7 * size else -(-cols // 8) * 8
        if cols not in self._plans:
            steps = [(self._tiles, (2,)), (self._tiles[:, :, :cols], (1,))]
            # FFTW has ready-made code up to 128 points, where measuring finds nothing better.
            flags = ("FFTW_MEASURE" if size > 128 else "FFTW_ESTIMATE",)
            with _planner:
                self._plans[cols] = [
                    pyfftw.FFTW(tiles, tiles, axes=axes, direction=self._direction, flags=flags)
                    for tiles, axes in (steps if cols < size else [(self._tiles, (1, 2))])
                ]
            self.values[:] = 0
        return self._plans[cols]


class _Local(threading.local):
    def __init__(self) -> None:
        self.transforms: dict[tuple[int, int, bool, int], Transform] = {}


_local = _Local()


def transform(size: int, count: int, forward: bool, rows: int | None = None) -> Transform:
    """This thread's own. It outlives any bank, so a reload destroys no plan under FFTW's lock."""
    key = size, count, forward, rows or size
    if key not in _local.transforms:
        _local.transforms[key] = Transform(*key)
    return _local.transforms[key]


def export_wisdom() -> bytes:
    """What FFTW has learnt about this machine, for `import_wisdom` in a later run."""
    with _planner:
        return b"\0".join(pyfftw.export_wisdom())


def import_wisdom(wisdom: bytes) -> None:
    """Offer FFTW earlier wisdom. It ignores what is damaged or is from another build."""
    with _planner:
        pyfftw.import_wisdom((*wisdom.split(b"\0"), b"", b"")[:3])
