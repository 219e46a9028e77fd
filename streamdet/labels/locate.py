"""The pictures that a label file names."""

import operator
import os
import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from streamdet.errors import InputError
from streamdet.media.files import is_media, walk

_SUFFIXES = (".jpg", ".png", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts one before each file's name


def portable(name: str) -> Path:
    return Path(name.replace("\\", "/"))


def tails(name: str) -> list[str]:
    """The name, then with ever fewer of its folders: tools keep those of their own machine."""
    parts = portable(name).parts
    return [name, *("/".join(parts[i:]) for i in range(1, len(parts)))]


def twins(name: Path) -> list[str]:
    """The names that a picture may have whose label file is called `name`."""
    return [str(name.with_suffix(suffix)) for suffix in _SUFFIXES]


class Locator:
    """Finds files by names written on Windows or macOS, whose letter case need not match.

    With `images`, pictures are looked for under that folder, and nowhere else.
    """

    def __init__(self, images: Path | None = None) -> None:
        self.images = images
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._owners: dict[Path, str] = {}
        self._by_name: dict[str, list[Path]] = {}
        if images and not images.is_dir():
            raise InputError(f"{images}: no such folder; give --images the pictures' folder")
        for file in filter(is_media, walk(images) if images else ()):
            self._by_name.setdefault(_fold(file.name), []).append(file)

    def picture(self, names: Sequence[str], folders: Sequence[Path], owner: str = "") -> Path:
        """The picture with the first of `names`; else where that should be.

        Two entries of the labels, told apart by `owner`, may not come to one picture.
        """
        found = self._in_images(names) if self.images else self.find(names, folders)
        if found is None:
            return self.images / portable(names[0]).name if self.images else folders[0] / names[0]
        if owner and (other := self._owners.setdefault(found, owner)) != owner:
            raise InputError(
                f"{other} and {owner} both lead to {found}; "
                "give each its own picture, in the folders that the labels name"
            )
        return found

    def find(self, names: Sequence[str], folders: Sequence[Path]) -> Path | None:
        """The first of `names` that is in one of `folders`."""
        for name in names:
            for folder in folders:
                if os.path.isfile(path := folder / name):
                    return path
                if loose := self._find_loosely(folder, portable(name)):
                    return loose
        return None

    def _in_images(self, names: Sequence[str]) -> Path | None:
        """Of the files with the right name, the one whose folders agree furthest."""
        for name in map(portable, names):
            key = _fold(name.name)
            files = self._by_name.get(key) or self._by_name.get(_UPLOAD_PREFIX.sub("", key), [])
            agreement = {file: self._agreement(file, name) for file in files}
            best = [file for file in files if agreement[file] == max(agreement.values())]
            if len(best) > 1:
                raise InputError(
                    f"{name} could be {best[0]} or {best[1]}; give --images the right folder"
                )
            if best:
                return best[0]
        return None

    def _agreement(self, file: Path, name: Path) -> tuple[int, bool, bool]:
        """How many folders match, whether those are all that it has, and whether its case does."""
        ours = [_fold(part) for part in reversed(file.relative_to(self.images or "").parent.parts)]
        theirs = [_fold(part) for part in reversed(name.parent.parts)]
        shared = sum(takewhile(bool, map(operator.eq, ours, theirs)))
        return shared, shared == len(ours), file.name == name.name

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
