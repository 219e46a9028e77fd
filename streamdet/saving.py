"""Writing files: never over an input, and so that a reader sees the old one or the new one."""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from streamdet.errors import InputError


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of file that a command writes."""

    name: str
    start: bytes  # a pattern that the first bytes of every such file match


BANK = Kind("a bank", rb"PK\x03\x04.{26}manifest\.npy")
PICTURE = Kind("a PNG picture", rb"\x89PNG")
RECORDING = Kind("a recording", rb"\x89SDREC")
REPORT = Kind("a report", rb"(?i)\s*<!doctype html")
WISDOM = Kind("FFTW wisdom", rb"\(fftw-")


class OutputGuard:
    """Refuses an output that would destroy something. Every command asks before it does its work.

    A file may be replaced only if it is empty or of the same kind, is writable, and is none of
    `inputs` under any name or link.
    """

    def __init__(self, inputs: Iterable[Path | None] = ()) -> None:
        self._inputs = [path for path in inputs if path]

    def check(self, path: Path, kind: Kind) -> None:
        try:
            fault = self._fault(path, kind)
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"{path}: cannot write it: {error.strerror}") from error
        if fault:
            raise InputError(f"{path}: will not overwrite it, as {fault}; name another file")

    def _fault(self, path: Path, kind: Kind) -> str | None:
        # Resolved, since making the missing folder of new/../a.png would lead to a.png.
        status = (path := Path(os.path.realpath(path))).stat()
        if not stat.S_ISREG(status.st_mode):
            return "it is a folder" if path.is_dir() else "it is a device or a pipe"
        if (status.st_dev, status.st_ino) in self._identities:
            return "it is an input of this command"
        with path.open("rb") as file:
            if (start := file.read(512)) and not re.match(kind.start, start, re.DOTALL):
                return f"it is not {kind.name}"
        # A rename would replace it all the same, and root may write anything.
        return None if status.st_mode & 0o222 else "it is read-only"

    @cached_property
    def _identities(self) -> set[tuple[int, int]]:
        # A missing input is for its reader to report.
        statuses = (os.stat(path) for path in self._inputs if os.path.exists(path))
        return {(status.st_dev, status.st_ino) for status in statuses}


def check_output(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """The guard, for a command with one output."""
    OutputGuard(inputs).check(path, kind)


def write_atomically(path: Path, data: bytes) -> None:
    """A replaced file keeps its permissions and, where that is allowed, its owner."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            try:
                _copy_access(path, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from error


def _copy_access(old: Path, new: Path) -> None:
    if not old.exists():
        return
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):  # a user may give the group alone
        with suppress(OSError):
            os.chown(new, *owner)
    with suppress(PermissionError):  # FAT and some network shares have no permissions
        shutil.copymode(old, new)
