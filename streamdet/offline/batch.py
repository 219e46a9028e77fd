"""Search files as the daemon searches a stream: the same recipe, and the same results."""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from streamdet.bank import Bank
from streamdet.daemon.config import load_config, recipe_for
from streamdet.daemon.processing import FrameProcessor, Outcome, Recipe
from streamdet.detection.detector import Detector
from streamdet.detection.tracks import Tracker, TrackSettings
from streamdet.drawing.pictures import draw_detections
from streamdet.errors import InputError
from streamdet.offline.reading import OVERLAY_SUFFIX, Faults, path_text
from streamdet.offline.tasks import Task, in_order, read_tasks
from streamdet.results import Detection
from streamdet.wire.formats import Parser
from streamdet.wire.results import Result, build_result


@dataclass(frozen=True)
class Batch:
    """What to do to each frame."""

    recipe: Recipe
    input: str | None = None
    parser: Parser | None = None
    tracking: TrackSettings | None = None
    best: int | None = None
    exhaustive: bool = False

    def pixels(self, task: Task) -> np.ndarray:
        return np.asarray(task.frame.payload) if task.decoded else self.recipe.pixels(task.frame)


def load_batch(bank_path: Path | None, config_path: Path | None, input: str | None) -> Batch:
    """A bank alone, a config's input with its own banks, or that input with this one bank."""
    banks = {path_text(Path(bank_path.stem)): Bank.load(bank_path)} if bank_path else {}
    if config_path is None:
        return Batch(Recipe(banks))
    config = load_config(config_path)
    entries = {entry.name: entry for entry in config.inputs}
    if input is None and len(entries) > 1:
        raise InputError(f"{config_path}: say which input with --input: {', '.join(entries)}")
    input = next(iter(entries)) if input is None else input
    recipe, entry = recipe_for(config, input), entries[input]
    if banks:
        # Under the config's name for it, which its own threshold is kept by.
        names = {content_hash: name for name, content_hash in recipe.hashes.items()}
        recipe = replace(recipe, banks={names.get(b.content_hash, n): b for n, b in banks.items()})
    parser = Parser(entry.format, input, recipe.limits, entry.dtype, entry.shape)
    return Batch(recipe, input, parser, entry.tracking.settings() if entry.tracking else None)


class Searcher:
    """The work on one frame, which keeps no state and may run anywhere."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        banks = batch.recipe.banks.values()
        detectors = {b.content_hash: Detector(b, exhaustive=batch.exhaustive) for b in banks}
        self._processor = FrameProcessor(batch.recipe, detectors)

    def __call__(self, task: Task) -> tuple[Outcome, float]:
        """The outcome, and the seconds that it took."""
        start = time.perf_counter()
        outcome = self._processor.detect(self._batch.pixels(task), best=self._batch.best)
        return outcome, time.perf_counter() - start


Search = Callable[[Iterable[Task]], Iterable[tuple[Task, "Future[tuple[Outcome, float]]"]]]


def search_files(
    batch: Batch,
    files: list[Path],
    faults: Faults,
    workers: int,
    overlay: Path | None = None,
    search: Search | None = None,
) -> Iterator[Result]:
    """One result for each frame, in order. Reading, searching and drawing overlap.

    `search` does the searching elsewhere than on this process's `workers` threads.
    """
    with ThreadPoolExecutor(workers) as threads:
        tasks = read_tasks(files, batch.parser, faults, threads, workers)
        searches = (
            search(tasks) if search else in_order(threads, Searcher(batch), tasks, 2 * workers)
        )
        found = _results(batch, searches, faults)
        if overlay:
            found = _with_overlays(batch, found, overlay, threads, workers)
        yield from (result for _, result, _ in found)


Found = tuple[Task, Result, list[Detection]]


def _results(
    batch: Batch, searches: Iterable[tuple[Task, "Future[tuple[Outcome, float]]"]], faults: Faults
) -> Iterator[Found]:
    run_id, limit = uuid.uuid4().hex, batch.recipe.max_detections
    trackers: defaultdict[object, Tracker] = defaultdict(lambda: Tracker(batch.tracking))
    given: Counter[object] = Counter()
    dropped: Counter[object] = Counter()
    for task, search in searches:
        try:
            outcome, latency_s = search.result()
        except InputError as error:
            faults.report(f"{task.place}: {error}", task.path)
            dropped[task.stream] += 1
            continue
        frame, detections = task.frame, outcome.detections
        result = build_result(
            detections,
            source=frame.source,
            seq=frame.seq or 0,
            banks=batch.recipe.hashes,
            truncated=outcome.truncated,
            captured_ns=frame.captured_ns,
            meta=frame.meta,
            input=batch.input,
            run_id=run_id,
            result_seq=given[task.stream],
            dropped_before=dropped.pop(task.stream, 0),
            latency_s=latency_s,
        )
        given[task.stream] += 1
        if batch.tracking and not batch.best:
            tracked = trackers[task.stream].update(detections, result["seq"])
            detections = [entry.detection for entry in tracked[:limit]]
            result["detections"] = [entry.as_map() for entry in tracked[:limit]]
            result["truncated"] |= len(tracked) > limit
        yield task, result, detections


def _with_overlays(
    batch: Batch, found: Iterable[Found], folder: Path, executor: Executor, window: int
) -> Iterator[Found]:
    def draw(numbered: tuple[int, Found]) -> None:
        number, (task, _, detections) = numbered
        picture = draw_detections(batch.pixels(task), detections)
        path = folder / f"{number:06d}-{task.path.stem[:50]}{OVERLAY_SUFFIX}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; give --overlay another folder") from None

    for (_, entry), drawing in in_order(executor, draw, enumerate(found), window):
        drawing.result()
        yield entry
