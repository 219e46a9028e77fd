"""What the search of one frame took."""

import time

STAGES = ("features", "screen", "refine", "verify", "decide")


class Effort:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.truncated = False  # whether a limit on the work left candidates unexamined
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Add the time since the previous lap to a stage's total."""
        before, self._last = self._last, time.perf_counter()
        self.seconds[stage] += self._last - before


def allowance(count: int, shape: tuple[int, ...]) -> int:
    """A `count` for 640×512 pixels, made larger for a frame with more."""
    return max(count, count * shape[0] * shape[1] // (640 * 512))
