"""An enlarged square of a frame, around one box."""

import math

import cv2
import numpy as np

from streamdet.drawing.outlines import Placed, corners
from streamdet.drawing.pictures import to_display


class CloseUp:
    """`picture` is `side` pixels square, and shows `reach` times the subject's extent.

    Deep pixels are stretched by what is in view. What lies past the frame's border is black.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        subject: Placed,
        side: int,
        reach: float,
        invalid_value: float | None = None,
    ) -> None:
        rows, cols = pixels.shape[:2]
        extent = float(np.ptp(corners(subject), axis=0).max())
        span = min(reach * extent, 1.1 * max(rows, cols, extent))
        centre, self._side = np.array([subject.x, subject.y]), side
        self._zoom = side / span
        self._shift = (side - 1) / 2 - self._zoom * centre

        # Cut out first, so that the cost depends on neither the frame's size nor the box's.
        low = np.floor(centre - span / 2).astype(int).clip(0, (cols - 1, rows - 1))
        high = np.maximum(np.ceil(centre + span / 2).astype(int) + 1, low + 1)
        step = math.ceil(span / (2 * side))
        part = to_display(pixels[low[1] : high[1] : step, low[0] : high[0] : step], invalid_value)
        pose = np.c_[step * self._zoom * np.eye(2), self._shift + self._zoom * low]
        # Enlarged pixels stay square, so that the picture shows no detail that the sensor lacks.
        flags = cv2.INTER_NEAREST if self._zoom > 2 else cv2.INTER_LINEAR
        self.picture = cv2.warpAffine(part, pose, (side, side), flags=flags)

    def corners(self, box: Placed) -> np.ndarray:
        """Where a box of the frame lies in the picture."""
        return self._zoom * corners(box) + self._shift

    def shows(self, box: Placed) -> bool:
        points = self.corners(box)
        return bool((points.max(axis=0) > 0).all() and (points.min(axis=0) < self._side).all())
