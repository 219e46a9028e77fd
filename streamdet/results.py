"""What a detector reports."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Detection:
    """One object found in a frame. Every value is a plain Python one, ready to serialise.

    `x` and `y` are the centre of the box, where the pixel in row r and column c is at (c, r).
    `width` and `height` are those of the box before it is turned by `angle`, in degrees
    counter-clockwise on screen.
    """

    label: str
    x: float
    y: float
    width: float
    height: float
    confidence: float
    score: float
    correntropy: float | None = None
    aspect: float | None = None
    angle: float | None = None
    scale: float | None = None
    bank: str | None = None
    track: int | None = None


class Detections(list[Detection]):
    """Best first. `truncated` says whether a limit left some out, or left candidates unexamined."""

    truncated = False
