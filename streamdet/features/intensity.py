"""Features that are one plane of brightness."""

import cv2
import numpy as np

from streamdet.features.protocol import Features, grey
from streamdet.kernels.jit import kernel


class Intensity(Features):
    kind: str = "intensity"
    cost = 0.3

    def planes(self, image: np.ndarray) -> np.ndarray:
        return grey(image)[None]


class Root(Features):
    """The square root of brightness, which evens out speckle."""

    kind: str = "root"
    cost = 0.5

    def planes(self, image: np.ndarray) -> np.ndarray:
        return _lift(grey(image), 0.0, True)[None]


class Log(Features):
    """For a wide range of brightness."""

    kind: str = "log"
    cost = 0.6

    def planes(self, image: np.ndarray) -> np.ndarray:
        lifted = _lift(grey(image), 0.5, False)
        return np.log(lifted, out=lifted)[None]


class Contrast(Features):
    """Brightness less its local mean, over its local spread."""

    kind: str = "contrast"
    support = 8
    cost = 2.0

    def planes(self, image: np.ndarray) -> np.ndarray:
        image = grey(image)
        detail = image - cv2.blur(image, (9, 9))
        return (detail / _lift(cv2.blur(detail * detail, (9, 9)), 0.05**2, True))[None]


@kernel
def _lift(image: np.ndarray, amount: float, root: bool) -> np.ndarray:
    """max(image, 0) + amount, or its square root, in one pass."""
    out = np.empty_like(image)
    source, target = image.ravel(), out.ravel()
    for i in range(source.size):
        value = (source[i] if source[i] > 0 else np.float32(0)) + np.float32(amount)
        target[i] = np.sqrt(value) if root else value
    return out
