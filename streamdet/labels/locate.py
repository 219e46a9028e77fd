"""The text of a label file, and the images that it names."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer

from streamdet.errors import InputError
from streamdet.media.images import blaming

MAX_FILE_BYTES = 2**30  # twice the annotations of all of COCO


def read_bytes(path: Path) -> bytes:
    with blaming(f"{path}: "):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("a label file may be 1 GiB at most; use a part of it")
        return path.read_bytes()


def read_text(path: Path) -> str:
    """Decode any of the encodings that spreadsheets and Notepad save."""
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    text = charset_normalizer.from_bytes(
        read_bytes(path), threshold=10, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    if text is None:
        raise InputError(f"{path}: not text in a known encoding; save it as UTF-8")
    return str(text)


class Locator:
    """Finds files by names written on Windows or macOS, whose letter case need not match."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, names: Sequence[str], folders: Sequence[Path]) -> Path:
        """The first of `names` that is in one of `folders`; else where the first should be."""
        for name in names:
            for folder in folders:
                if os.path.isfile(path := folder / name):
                    return path
                if loose := self._find_loosely(folder, Path(name.replace("\\", "/"))):
                    return loose
        return folders[0] / names[0]

    def _find_loosely(self, path: Path, name: Path) -> Path | None:
        for part in name.parts:
            if not os.path.exists(path / part):
                matches = self._listing(path).get(_fold(part), [])
                if len(matches) != 1:
                    return None
                part = matches[0]
            path /= part
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            readable = os.path.isdir(folder) and os.access(folder, os.R_OK)
            for name in os.listdir(folder) if readable else ():
                listing.setdefault(_fold(name), []).append(name)
        return self._listings[folder]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
