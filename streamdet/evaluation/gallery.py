"""Close-ups of the worst mistakes, made while the frames go by."""

from bisect import insort

import cv2
import numpy as np

from streamdet.drawing.close_ups import CloseUp
from streamdet.drawing.outlines import Outline, draw_outlines
from streamdet.evaluation.matching import MatchedFrame
from streamdet.evaluation.mistakes import Mistake

SIDE = 256  # of a close-up, in pixels
MOST = 120  # of misses, and of other false alarms: some 4 MB of page, whatever the data
_REACH = 2.0
# BGR. The report's legend is made from these.
BOX, DETECTION, FAINT, IGNORED = (255, 200, 80), (40, 160, 255), (230, 140, 255), (110, 230, 90)


class Gallery:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._misses: list[tuple[Mistake, bytes]] = []  # worst first, as are the next
        self._false_alarms: list[tuple[Mistake, bytes]] = []

    @property
    def pictures(self) -> dict[Mistake, bytes]:
        """JPEG files."""
        return dict(self._misses + self._false_alarms)

    def offer(self, mistake: Mistake, pixels: np.ndarray, frame: MatchedFrame) -> None:
        kept = self._misses if mistake.miss else self._false_alarms
        if len(kept) < MOST or mistake.badness > kept[-1][0].badness:
            picture = close_up(mistake, pixels, frame, self._threshold)
            entry = (
                mistake,
                cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes(),
            )
            insort(kept, entry, key=lambda entry: -entry[0].badness)
            del kept[MOST:]


def close_up(
    mistake: Mistake, pixels: np.ndarray, frame: MatchedFrame, threshold: float
) -> np.ndarray:
    """The mistake in thick lines, and every other box and detection in view in thin ones."""
    view = CloseUp(pixels, mistake.subject, SIDE, _REACH)
    reported = [d for d in frame.detections if d.confidence >= threshold]
    faint = [d for d in [mistake.detection] if d and d.confidence < threshold]
    # A box is the wider line, so that it still shows under a detection that fits it exactly.
    layers = ((frame.ignored, IGNORED, 1), (frame.boxes, BOX, 2), (faint, FAINT, 1))
    outlines = [
        Outline(view.corners(one), colour, width * (1 + (one in (mistake.box, mistake.detection))))
        for placed, colour, width in (*layers, (reported, DETECTION, 1))
        for one in placed
        if view.shows(one)
    ]
    draw_outlines(view.picture, outlines)
    return view.picture
