"""What the search of one frame may take, and what it took."""

import time
from collections.abc import Iterator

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


class Budget:
    """Hands out a ranked list in slices: the `first` places, and more for each find, up to `most`.

    One find is allowed for from the start, which spares most frames a second round.
    """

    def __init__(self, first: int, per_find: int, most: int, waiting: int) -> None:
        self.finds = self.done = 0
        self._first, self._per_find, self._last = first, per_find, min(most, waiting)

    def __iter__(self) -> Iterator[slice]:
        while self.done < (end := min(self._earned(), self._last)):
            yield slice(self.done, end)
            self.done = end

    def _earned(self) -> int:
        return self._first + self._per_find * (self.finds or 1)
