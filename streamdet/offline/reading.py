"""The frames and messages in a command's inputs. A bad file is reported and costs no other."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from streamdet.errors import InputError
from streamdet.media import FileFrame, read_frames
from streamdet.media.files import first_bytes, is_media, walk
from streamdet.recording import SIGNATURE, Message, read_recording

_SHOWN_PER_FILE = 3
OVERLAY_SUFFIX = ".overlay.png"  # so that an overlay never replaces a picture, nor passes for one


@dataclass(frozen=True, slots=True)
class Recorded:
    path: Path
    index: int
    message: Message


class Faults:
    """Reports each bad input as it is met, on any thread, so that the command can go on."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_file: Counter[Path | None] = Counter()

    @property
    def count(self) -> int:
        return self._by_file.total()

    def note(self, text: str) -> None:
        sys.stderr.write(f"streamdet: {text}\n")

    def report(self, fault: InputError | str, file: Path | None = None) -> None:
        """Give `file` for a fault in one of its frames: only its first few are shown."""
        with self._lock:
            self._by_file[file] += 1
            if file is None or self._by_file[file] <= _SHOWN_PER_FILE:
                self.note(str(fault))

    def check(self) -> None:
        """End the command with an error if anything was reported."""
        if count := self.count:
            raise InputError(f"{count:,} bad input{'s' * (count > 1)} skipped; see above")


def list_files(inputs: Iterable[Path], faults: Faults) -> list[Path]:
    """The inputs, each folder replaced by the files to read under it."""
    files = []
    for path in inputs:
        try:
            files += _folder_files(path) if path.is_dir() else [path]
        except InputError as error:
            faults.report(error)
    return files


def _folder_files(folder: Path) -> list[Path]:
    readable = [file for file in walk(folder) if is_media(file) or is_recording(file)]
    if not readable:
        raise InputError(f"{folder}: it holds no pictures, videos or recordings; check the path")
    return [file for file in readable if not file.name.endswith(OVERLAY_SUFFIX)] or readable


def is_recording(path: Path) -> bool:
    return path.suffix == ".sdrec" or first_bytes(path).startswith(SIGNATURE)


def read_file(path: Path, faults: Faults) -> Iterator[FileFrame | Recorded]:
    try:
        if is_recording(path):
            for index, message in enumerate(read_recording(path, faults.note)):
                yield Recorded(path, index, message)
        else:
            yield from read_frames(path)
    except InputError as error:
        faults.report(error)


def path_text(path: Path) -> str:
    """The path as valid Unicode, which JSON and msgpack need and a file's name may not be."""
    return os.fsencode(path).decode(errors="backslashreplace")


def file_meta(frame: FileFrame) -> dict[str, str | int]:
    """The `meta` that leads from a result back to its frame."""
    return {"file": path_text(frame.path), "frame": frame.index}
