"""Search files as the daemon searches a stream: the same settings, and the same results."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from streamdet.bank import Bank
from streamdet.config.loading import load_config, search_settings
from streamdet.detection.tracks import TrackSettings
from streamdet.errors import InputError
from streamdet.offline.outputs import Found, Output
from streamdet.offline.queue import TaskQueue
from streamdet.offline.reading import Faults, path_text
from streamdet.offline.tasks import Task, read_tasks
from streamdet.processing.processor import Findings
from streamdet.processing.results import ResultBuilder
from streamdet.processing.settings import SearchSettings
from streamdet.wire.formats import Parser
from streamdet.wire.results import Result
from streamdet.workers.protocol import WorkerPool

_LAST_FRAME_S = 60  # after an error: Python can crash if it exits under a busy worker


@dataclass(frozen=True)
class Batch:
    """What to do to each frame."""

    settings: SearchSettings
    input: str | None = None
    parser: Parser | None = None
    tracking: TrackSettings | None = None


def load_batch(bank_path: Path | None, config_path: Path | None, input: str | None) -> Batch:
    """A bank alone, a config's input with its own banks, or that input with this one bank."""
    banks = {path_text(Path(bank_path.stem)): Bank.load(bank_path)} if bank_path else {}
    if config_path is None:
        return Batch(SearchSettings(banks))
    config = load_config(config_path)
    entries = {entry.name: entry for entry in config.inputs}
    if input is None and len(entries) > 1:
        raise InputError(f"{config_path}: say which input with --input: {', '.join(entries)}")
    input = next(iter(entries)) if input is None else input
    settings, entry = search_settings(config, input), entries[input]
    if banks:
        # Under the config's name for it, which its own threshold is kept by.
        names = {content_hash: name for name, content_hash in settings.hashes.items()}
        settings = replace(
            settings, banks={names.get(b.content_hash, n): b for n, b in banks.items()}
        )
    parser = Parser(entry.format, input, settings.limits, entry.dtype, entry.shape)
    return Batch(settings, input, parser, entry.tracking.settings() if entry.tracking else None)


def search_files(
    batch: Batch,
    files: list[Path],
    faults: Faults,
    pool: WorkerPool,
    threads: int,
    outputs: Iterable[Output] = (),
) -> Generator[Result, None, None]:
    """One result for each frame, in order. `pool` searches, while `threads` read and save."""
    with ExitStack() as stack:
        stack.push(lambda kind, *_: pool.stop(0 if kind is KeyboardInterrupt else _LAST_FRAME_S))
        queue = TaskQueue(pool.prepare({"files": batch.settings})["files"])
        stack.callback(queue.close)
        pool.start(queue, queue)
        executor = stack.enter_context(ThreadPoolExecutor(threads))
        tasks = read_tasks(files, batch.parser, faults, executor, threads)
        found = _results(batch, queue.search(tasks), faults)
        for output in outputs:
            found = output(found, executor, threads)
        yield from (result for _, result, _ in found)


def _results(
    batch: Batch, searches: Iterable[tuple[Task, "Future[Findings]"]], faults: Faults
) -> Iterator[Found]:
    run_id, tracking = uuid.uuid4().hex, None if batch.settings.best else batch.tracking
    builders: defaultdict[object, ResultBuilder] = defaultdict(lambda: ResultBuilder(batch.input))
    given: Counter[object] = Counter()
    dropped: Counter[object] = Counter()
    for task, search in searches:
        try:
            findings = search.result()
        except InputError as error:
            faults.report(f"{task.place}: {error}", task.path)
            dropped[task.stream] += 1
            continue
        result, detections = builders[task.stream].build(
            task.frame, task.frame.seq or 0, findings, batch.settings, tracking
        )
        result["run_id"], result["result_seq"] = run_id, given[task.stream]
        result["dropped_before"] = dropped.pop(task.stream, 0)
        result["latency_s"] = findings.busy_s
        given[task.stream] += 1
        yield task, result, detections
