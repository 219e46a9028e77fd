"""What any pool of workers does, and what it needs from whoever has the frames."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

from streamdet.errors import InputError
from streamdet.processing.processor import Findings
from streamdet.processing.settings import SearchSettings
from streamdet.wire.frames import Frame

# A frame that has taken down this many workers would take down the rest.
MAX_ATTEMPTS = 3
# A search cannot be interrupted. So beside its workers a pool has this many spare ones, which the
# queue gives quick frames while slow ones hold the others, and the kernel shares out the cores.
SPARE_WORKERS = 2


class WorkerLost(InputError):
    """A worker's process went away."""


class Work(Protocol):
    """A frame to search."""

    @property
    def frame(self) -> Frame: ...

    @property
    def prepared(self) -> Any:
        """What `WorkerPool.prepare` returned for the frame's input."""


W = TypeVar("W", bound=Work)
W_co = TypeVar("W_co", bound=Work, covariant=True)
W_contra = TypeVar("W_contra", bound=Work, contravariant=True)


class WorkQueue(Protocol[W_co]):
    def resize(self, slots: int) -> None:
        """Be told how many frames the pool can hold at once, without its spare workers."""

    def take(self, timeout_s: float | None = None, *, spare: bool = False) -> W_co | None:
        """The next frame; None if the queue is closed or the time has run out."""


class WorkSink(Protocol[W_contra]):
    """Gets exactly one of these calls for each frame taken, from any thread."""

    def finish(self, job: W_contra, findings: Findings) -> None: ...

    def fail(self, job: W_contra, error: Exception) -> None: ...

    def lose(self, job: W_contra) -> None:
        """The frame's worker went away."""


class WorkerPool(Protocol):
    """Runs `FrameProcessor.process` on frames, here or elsewhere.

    Order, accounting and retries are not its concern, and it keeps nothing about a source.
    """

    stages: tuple[str, ...]  # those that it adds to each frame's timings

    def prepare(self, inputs: Mapping[str, SearchSettings]) -> Mapping[str, Any]:
        """Get ready for these inputs, while any earlier ones are still being served.

        A reload can still fail after this, so disturb nothing in use.
        """

    def start(self, queue: WorkQueue[W], sink: WorkSink[W]) -> None:
        """Start taking frames; return when ready to. Called once, after the first `prepare`."""

    def stop(self, timeout_s: float) -> None:
        """Let go of everything, once the queue is closed. Wait this long for a busy thread."""

    @property
    def size(self) -> int:
        """The workers that there are now."""

    @property
    def alive(self) -> bool:
        """False if the pool is broken for good."""

    @property
    def longest_busy_s(self) -> float:
        """How long the oldest frame in a worker's hands has been there."""
