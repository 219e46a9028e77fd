"""Which part of a data set is for training, and which is held out. One rule serves every format."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from streamdet.errors import InputError

T = TypeVar("T")

_NAME = re.compile(r"(trainval)|(train)(?:ing)?|(test)(?:ing)?|(val)(?:id|idation)?", re.I)
_TRAINING, _HELD_OUT = ("train", "trainval"), ("test", "val")


def role(name: str) -> str | None:
    """Gives train, trainval, val or test, for names such as Train, valid and val2017."""
    found = _NAME.fullmatch(name.rstrip("0123456789").rstrip("_- "))
    return found[found.lastindex or 0].lower() if found else None


def split_among(words: Iterable[str]) -> str:
    """The first word that names a split; empty if none does."""
    return next(filter(role, words), "")


class Splitter:
    """Keeps one split of a data set, and remembers which."""

    def __init__(self, held_out: bool) -> None:
        self._wanted = _HELD_OUT if held_out else _TRAINING
        self.chosen = ""

    def keep(self, items: Iterable[T], split_of: Callable[[T], str], place: Path) -> list[T]:
        """The items of the right split; all of them if they are not split.

        A lone split is read whatever its name, since CVAT calls every export `train`.
        """
        named = [(split_of(item), item) for item in items]
        roles = {name: role(name) for name, _ in named}
        present = set(filter(None, roles.values()))
        stray = [item for name, item in named if not roles[name]]
        if not present or (stray and len(present) == 1):  # such as the classes bus, car and train
            return [item for _, item in named]
        names = ", ".join(sorted(filter(role, roles)))
        if stray:
            raise InputError(
                f"{place}: it has the splits {names}, but {stray[0]} is in none of them; "
                "put it in one, or name the split to read"
            )
        best = next((r for r in self._wanted if r in present), None)
        if best is None and len(present) > 1:
            raise InputError(
                f"{place}: it has the splits {names}, but no {' or '.join(self._wanted)}; "
                "name the one to read"
            )
        kept = [name for name in roles if best in (None, roles[name])]
        self.chosen = " and ".join(kept)
        return [item for name, item in named if name in kept]

    def keep_files(self, files: Iterable[Path], folder: Path) -> list[Path]:
        """As `keep`, for files that are split by their sub-folders."""
        return self.keep(files, lambda f: split_among(f.relative_to(folder).parent.parts), folder)
