"""What a kind of feature must say and do. A new kind is one subclass, in a module beside this."""

from abc import abstractmethod
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from streamdet.features.exposure import Exposure
from streamdet.parts import Kind


class Features(Kind):
    """How pixels become feature planes. A cell is one position of them, `cell` pixels a side.

    Further fields, arrays among them, are kept in the bank.
    """

    cell: int = Field(ge=1, le=1024)

    support: ClassVar[int] = 0  # cells that a cell's value looks past itself
    cells_across: ClassVar[int] = 64  # that suit an object's box
    cost: ClassVar[float] = 1.0  # nanoseconds a pixel, roughly, for comparing settings

    @property
    def channels(self) -> int:
        return 1

    @property
    def pool(self) -> int:
        """Pixels a side that `planes` is given for each cell."""
        return 1

    @abstractmethod
    def planes(self, image: np.ndarray) -> np.ndarray:
        """Finite float32 (channels, rows // pool, cols // pool), from a grey or BGR image."""

    def exposed(self, exposure: Exposure) -> Exposure:
        """The exposure to give a frame that measures so."""
        return exposure

    def turning(self, degrees: np.ndarray) -> np.ndarray | None:
        """How channels mix when objects turned by `degrees` are set upright again.

        It is float32 (angles, channels, channels), or None if they do not.
        """
        return None

    def picture(self, h: np.ndarray) -> np.ndarray:
        """A filter whose values reach ±1, as a grey or BGR picture from 0 to 255."""
        return 128 + 127 * (h.transpose(1, 2, 0) if len(h) in (1, 3) else np.hstack(list(h)))


def grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
