"""Blue, green and red as three planes."""

import numpy as np

from streamdet.features.protocol import Features


class Colour(Features):
    kind: str = "colour"
    cost = 2.5

    @property
    def channels(self) -> int:
        return 3

    @property
    def colour(self) -> bool:
        return True

    def planes(self, image: np.ndarray) -> np.ndarray:
        if image.ndim == 2:
            return np.stack([image] * 3)
        return np.ascontiguousarray(image.transpose(2, 0, 1))
