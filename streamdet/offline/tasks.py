"""The frames of a command's files, numbered as a daemon would receive them."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import TypeVar, get_args

from streamdet.media import FileFrame
from streamdet.offline.reading import Faults, Recorded, file_meta, path_text, read_file
from streamdet.wire.formats import Format, Parser
from streamdet.wire.frames import BadFrame, Frame

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True, slots=True)
class Task:
    frame: Frame
    path: Path
    place: str  # for messages
    stream: tuple[Path, str] | None = None  # a recording and a source; all other files are one
    index: int | None = None  # its place in a video, stack or recording; None for a lone picture


def in_order(
    start: Callable[[A], "Future[B]"], items: Iterable[A], window: Callable[[], int]
) -> Iterator[tuple[A, "Future[B]"]]:
    """Yield each item with its future, keeping at most `window()` more under way."""
    started: deque[tuple[A, Future[B]]] = deque()
    for item in items:
        started.append((item, start(item)))
        while started and (len(started) > window() or started[0][1].done()):
            yield started.popleft()
    while started:
        yield started.popleft()


def read_tasks(
    files: list[Path], parser: Parser | None, faults: Faults, executor: Executor, window: int
) -> Iterator[Task]:
    """Several files are decoded at once. With no `parser`, a recording's format is worked out."""

    def begin(path: Path) -> tuple[bool, Iterator[FileFrame | Recorded]]:
        items = read_file(path, faults)
        ahead = list(islice(items, 2))  # asking for a second closes a still's file
        return len(ahead) == 1, chain(ahead, items)

    numbers = count()
    for _, opened in in_order(lambda path: executor.submit(begin, path), files, lambda: window):
        receipts: Counter[str] = Counter()
        lone, items = opened.result()
        for item in items:
            if isinstance(item, FileFrame):
                source, bgr = path_text(item.path), item.path.suffix.lower() != ".npy"
                frame = Frame(source, next(numbers), item.pixels, meta=file_meta(item), bgr=bgr)
                yield Task(frame, item.path, item.name, index=None if lone else item.index)
                continue
            place = f"{item.path} message {item.index}"
            try:
                frame = _parse(item.message.parts, parser)
            except BadFrame as error:
                receipts[error.source or ""] += 1
                faults.report(f"{place}: {error}", item.path)
                continue
            if frame.seq is None:
                frame = replace(frame, seq=receipts[frame.source])
                receipts[frame.source] += 1
            yield Task(frame, item.path, place, (item.path, frame.source), item.index)


def _parse(parts: list[bytes], parser: Parser | None) -> Frame:
    if parser is None:
        for format in get_args(Format):
            with suppress(BadFrame):
                return Parser(format).parse(parts)
        parser = Parser()
    try:
        return parser.parse(parts)
    except BadFrame as error:
        error.args = (f"{error}; {parser.looks_like(parts)}",)
        raise
