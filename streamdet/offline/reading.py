"""The frames and messages in a command's inputs. A bad file is reported and costs no other."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from streamdet.errors import InputError
from streamdet.media import FileFrame, read_frames
from streamdet.media.files import first_bytes, is_media, walk
from streamdet.recording import SIGNATURE, Message, read_recording


@dataclass(frozen=True, slots=True)
class Recorded:
    path: Path
    index: int
    message: Message


class Faults:
    """Reports each bad input as it is met, and remembers that the command must end badly."""

    def __init__(self) -> None:
        self.count = 0

    def note(self, text: str) -> None:
        print(f"streamdet: {text}", file=sys.stderr)

    def report(self, fault: InputError | str) -> None:
        self.count += 1
        self.note(str(fault))

    def check(self) -> None:
        if self.count:
            raise InputError(f"{self.count} bad input{'s' * (self.count > 1)} skipped; see above")


def list_files(inputs: Iterable[Path], faults: Faults, skip: Path | None = None) -> list[Path]:
    """The inputs, each folder replaced by the files to read under it, but for those in `skip`."""
    files = []
    for path in inputs:
        try:
            files += _folder_files(path, skip) if path.is_dir() else [path]
        except InputError as error:
            faults.report(error)
    return files


def _folder_files(folder: Path, skip: Path | None) -> list[Path]:
    files = [
        file
        for file in walk(folder)
        if (is_media(file) or is_recording(file))
        and not (skip and file.parent.resolve() == skip.resolve())
    ]
    if not files:
        raise InputError(f"{folder}: it holds no pictures, videos or recordings; check the path")
    return files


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
