"""Count the frames that a recorder never received."""

from collections.abc import Sequence

from streamdet.wire.frames import BadFrame
from streamdet.wire.native import decode_frame

_MAX_SOURCES = 10_000


class Gaps:
    """Only the `streamdet` format has a counter; messages in others are passed over."""

    def __init__(self) -> None:
        self.missing = 0
        self._last: dict[str, int] = {}

    def see(self, parts: Sequence[bytes]) -> None:
        try:
            frame = decode_frame(parts)
        except BadFrame:
            return
        seq = frame.seq or 0
        self.missing += max(seq - self._last.get(frame.source, seq) - 1, 0)
        if frame.source in self._last or len(self._last) < _MAX_SOURCES:
            self._last[frame.source] = seq
