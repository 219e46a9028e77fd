"""What `detect` saves beside its results: overlays and labels."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from itertools import count
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from streamdet.drawing.pictures import draw_detections
from streamdet.errors import InputError
from streamdet.labels.writing import LabelledPicture, label_format, relative_name
from streamdet.media.images import encode_image
from streamdet.offline.reading import OVERLAY_SUFFIX, path_text
from streamdet.offline.tasks import Task, in_order
from streamdet.processing.settings import SearchSettings
from streamdet.results import Detection
from streamdet.saving import PICTURE, OutputGuard, write_atomically
from streamdet.wire.results import Result

T = TypeVar("T")
Found = tuple[Task, Result, list[Detection]]
# Passes each frame on once it is saved, working that many frames ahead on the executor.
Output = Callable[[Iterable[Found], Executor, int], Iterator[Found]]

_VIEWABLE = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".jp2"}


class Overlays:
    def __init__(self, folder: Path, settings: SearchSettings, guard: OutputGuard) -> None:
        self._folder, self._settings, self._guard = folder, settings, guard

    def __call__(self, found: Iterable[Found], executor: Executor, window: int) -> Iterator[Found]:
        return (entry for entry, _ in _each(self._draw, found, executor, window))

    def _draw(self, number: int, found: Found) -> None:
        task, _, detections = found
        labels = (label for bank in self._settings.banks.values() for label in bank.labels)
        picture = draw_detections(self._settings.pixels(task.frame), detections, labels)
        path = self._folder / f"{number:06d}-{task.path.stem[:50]}{OVERLAY_SUFFIX}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._guard.check(path, PICTURE)
            path.write_bytes(encode_image(picture)[1])
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; give --overlay another folder") from None


class SavedLabels:
    """Writes the labels on leaving, so that a search that is stopped keeps what it has found."""

    def __init__(
        self, path: Path, settings: SearchSettings, guard: OutputGuard, say: Callable[[str], None]
    ) -> None:
        self._path, self._settings, self._say = path, settings, say
        self._format = label_format(path)
        self._frames_folder = path.with_name(f"{path.stem}-frames")
        self._pictures: list[LabelledPicture] = []
        guard.check(path, self._format.kind)
        _make_folder(path.parent)

    def __enter__(self) -> Self:
        return self

    def __call__(self, found: Iterable[Found], executor: Executor, window: int) -> Iterator[Found]:
        for entry, picture in _each(self._label, found, executor, window):
            self._pictures.append(picture)
            yield entry

    def __exit__(self, *_: object) -> None:
        # A file that was named twice is one picture.
        pictures = {(picture.name, picture.frame): picture for picture in self._pictures}
        if not pictures:
            return
        data = self._format.encode(pictures.values())
        try:
            self._keep_earlier(data)
        except OSError as error:
            raise InputError(f"{self._path}: cannot replace it: {error.strerror}") from None
        write_atomically(self._path, data)
        self._say(f"Wrote {self._path}")

    def _keep_earlier(self, data: bytes) -> None:
        """It may hold hours of corrections."""
        if self._path.exists() and (earlier := self._path.read_bytes()) not in (b"", data):
            names = (Path(f"{self._path}.~{number}~") for number in count(1))
            copy = next(name for name in names if not name.exists())
            copy.touch(self._path.stat().st_mode)
            write_atomically(copy, earlier)
            self._say(f"Kept the earlier labels as {copy}")

    def _label(self, _: int, found: Found) -> LabelledPicture:
        task, result, detections = found
        pairs = zip(detections, result["detections"], strict=True)
        measured = [detection for detection, entry in pairs if not entry.get("coasting")]
        pixels = self._settings.pixels(task.frame)
        name, frame = relative_name(task.path, self._path), task.index
        if not self._can_refer(task, name):
            name, frame = relative_name(self._save_frame(task, pixels), self._path), None
        return LabelledPicture(name, pixels.shape[1], pixels.shape[0], measured, frame)

    def _can_refer(self, task: Task, name: str) -> bool:
        """Whether the labels' readers would get the searched pixels from the input itself."""
        recorded = task.stream is not None
        reordered = self._settings.colour == "rgb" and not task.frame.bgr
        if recorded or reordered or not name.isprintable() or name.endswith(" "):
            return False
        viewable = task.index is None and task.path.suffix.lower() in _VIEWABLE
        return viewable or self._format.has_frames

    def _save_frame(self, task: Task, pixels: np.ndarray) -> Path:
        suffix, data = encode_image(pixels)
        # Named by content, so that it never replaces a frame that other labels are about.
        digest = hashlib.sha256(data).hexdigest()[:12]
        stem = path_text(Path(task.path.stem[:40])).replace("\\", "_")
        path = self._frames_folder / f"{stem}-{task.index or 0:06d}-{digest}{suffix}"
        if not path.exists():
            _make_folder(path.parent)
            write_atomically(path, data)
        return path


def _each(
    work: Callable[[int, Found], T], found: Iterable[Found], executor: Executor, window: int
) -> Iterator[tuple[Found, T]]:
    started = in_order(lambda item: executor.submit(work, *item), enumerate(found), lambda: window)
    return ((entry, future.result()) for (_, entry), future in started)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make the folder: {error.strerror}") from None
