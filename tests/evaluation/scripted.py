"""A detector that reports what a test tells it to."""

from types import SimpleNamespace

from streamdet import Detection
from streamdet.labels import Box
from tests.scenes import COLS, ROWS

MARKUP, MATHS = '<b>&"', r"$\frac$ [/red] :car: 戦車"


class Scripted:
    """Reports `served` in service, and sees `screened_out` too when thresholds are ignored.

    `unlocked` are found only by a search at a threshold from 0 to 0.4.
    """

    def __init__(self, served, screened_out=(), unlocked=(), labels=(MARKUP, MATHS)):
        self.served, self.screened_out, self.unlocked = served, screened_out, unlocked
        partitions = [SimpleNamespace(label=name, width=COLS, height=ROWS) for name in labels]
        self.bank = SimpleNamespace(
            labels=labels,
            groups=[SimpleNamespace(partitions=partitions, scales=(1.0,))],
            threshold=0.5,
            false_alarms=0.05,
            frame_shape=(512, 640),
            content_hash="0123",
            report={},
        )

    def detect(self, frame, best=None, min_confidence=None):
        if best:
            return [*self.served, *self.screened_out]
        seen = [*self.served, *(self.unlocked if min_confidence <= 0.4 else ())]
        return [d for d in seen if d.confidence >= min_confidence]


def box(label, left=5, top=5, **more):
    return Box(label, left, top, COLS, ROWS, **more)


def on(box, label, confidence, dx=0):
    return Detection(label, box.x + dx, box.y, COLS, ROWS, confidence, 0.5)
