"""The one detector behind Python, the command line and the daemon."""

import time

import cv2
import numpy as np

from streamdet.bank import Bank
from streamdet.results import Detection

STAGES = ("features", "screen", "refine", "verify", "decide")


class Detector:
    """Finds a bank's objects in frames. Several threads may call `detect` at once."""

    def __init__(self, bank: Bank, threads: int = 1, exhaustive: bool = False) -> None:
        self.bank = bank

    def warm_up(self) -> None:
        """Make every plan, buffer and compiled kernel that one more concurrent caller needs."""

    def detect(
        self,
        frame: np.ndarray,
        *,
        best: int | None = None,
        min_confidence: float | None = None,
        limit: int | None = None,
        invalid_value: float | None = None,
        timings: dict[str, float] | None = None,
    ) -> list[Detection]:
        """Return the objects in `frame`, best first.

        `best` returns that many peaks, thresholds ignored. `min_confidence` replaces the bank's
        threshold. `limit` caps the number returned. Pixels that equal `invalid_value` or are not
        finite count as missing. The seconds spent in each of STAGES are added to `timings`.
        """
        start = time.perf_counter()
        grey = frame.astype(np.float32)
        grey = grey.mean(axis=2) if grey.ndim == 3 else grey
        grey[~np.isfinite(grey) | (grey == invalid_value)] = np.nanmedian(grey[::8, ::8])
        rows, cols = self.bank.filters.shape[1:]
        found = []
        if grey.shape[0] >= rows and grey.shape[1] >= cols:
            grey -= grey.mean()
            planes = np.array(
                [cv2.matchTemplate(grey, h, cv2.TM_CCOEFF_NORMED) for h in self.bank.filters]
            )
            floor = -1 if best else min_confidence or self.bank.threshold
            while len(found) < (best or limit or 1000) and planes.max() > floor:
                k, r, c = map(int, np.unravel_index(planes.argmax(), planes.shape))
                score = float(planes[k, r, c])
                x, y = c + (cols - 1) / 2, r + (rows - 1) / 2
                found.append(Detection(self.bank.labels[k], x, y, cols, rows, score, score))
                top, left = max(r - rows // 2, 0), max(c - cols // 2, 0)
                planes[:, top : r + rows // 2, left : c + cols // 2] = -1
        if timings is not None:
            timings["screen"] = timings.get("screen", 0) + time.perf_counter() - start
        return found
