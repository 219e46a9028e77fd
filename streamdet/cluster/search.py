"""`detect`'s searching, on Ray."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from streamdet.cluster.crew import DEPTH, Crew
from streamdet.cluster.messages import Offline, pack_frame, unpack_outcome
from streamdet.daemon.processing import Outcome
from streamdet.daemon.publisher import MAX_ATTEMPTS
from streamdet.errors import InputError
from streamdet.offline.batch import Batch, Search
from streamdet.offline.tasks import Task, in_order

MAX_WINDOW = 512  # frames under way; each has a thread, which only waits


@contextmanager
def cluster_search(address: str, workers: int | None, batch: Batch) -> Iterator[Search]:
    """The `search` for `search_files`. A frame whose worker is lost goes to another."""

    def search(task: Task) -> tuple[Outcome, float]:
        parts = pack_frame(plan.key, task.frame, Offline(batch.best, task.decoded))
        for _ in range(MAX_ATTEMPTS):
            reply: Future[bytes | None] = Future()
            if crew.send(plan, parts, reply.set_result) and (packed := reply.result()):
                return unpack_outcome(packed)
        raise InputError(f"{MAX_ATTEMPTS} workers were lost while searching it")

    # The crew closes first, which frees the threads that wait for it.
    with ThreadPoolExecutor(MAX_WINDOW) as threads, closing(Crew(address, workers)) as crew:
        crew.open()
        (plan,) = crew.load([batch.recipe], batch.exhaustive)
        window = min(2 * DEPTH * crew.wanted, MAX_WINDOW)  # with room for nodes that join
        yield lambda tasks: in_order(threads, search, tasks, window)
