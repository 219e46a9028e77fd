"""Telling a near copy: a frame whose objects were all kept before, in the same place and look."""

from collections.abc import Sequence

import cv2
import numpy as np

from streamdet.drawing.close_ups import CloseUp
from streamdet.results import Detection

_SIDE = 12  # of a thumbnail: coarse enough to average the sensor's noise away
_ALIKE = 0.85  # the correlation of two thumbnails
_NEAR = 0.5  # of an object's longer side
_MOST_A_FRAME = 100
_REMEMBERED = 4096
_OBJECT = np.dtype(
    [("kind", np.int64), ("place", np.float32, 2), ("size", np.float32), ("look", "f4", _SIDE**2)]
)


def describe(
    source: str, pixels: np.ndarray, detections: Sequence[Detection], invalid_value: float | None
) -> np.ndarray:
    """A record for each of the first detections."""
    objects = np.zeros(min(len(detections), _MOST_A_FRAME), _OBJECT)
    for index, found in enumerate(detections[:_MOST_A_FRAME]):
        picture = CloseUp(pixels, found, 4 * _SIDE, 1.0, invalid_value).picture
        grey = picture.mean(axis=2, dtype=np.float32)
        look = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
        look -= look.mean()
        look += 1e-3  # so that two flat ones are alike
        size = max(found.width, found.height)
        kind = hash((source, found.label))
        objects[index] = kind, (found.x, found.y), size, look / np.linalg.norm(look)
    return objects


class KeptObjects:
    """The latest objects in the frames that were kept."""

    def __init__(self) -> None:
        self._objects = np.zeros(0, _OBJECT)

    def new_among(self, objects: np.ndarray) -> np.ndarray:
        return objects[[not self._has(one) for one in objects]]

    def add(self, objects: np.ndarray) -> None:
        self._objects = np.concatenate([self._objects, objects])[-_REMEMBERED:]

    def _has(self, one: np.void) -> bool:
        kept = self._objects
        near = np.hypot(*(kept["place"] - one["place"]).T) < _NEAR * one["size"]
        looks = kept["look"][near & (kept["kind"] == one["kind"])]
        return bool(((looks * one["look"]).sum(axis=1) > _ALIKE).any())
