"""Writing files: never over an input, and so that a reader sees the old one or the new one."""

import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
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


def check_output(path: Path, kind: Kind, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output that would destroy something. Every command calls this before its work.

    A file may be replaced only if it is empty or of the same kind, is writable, and is none of
    `inputs` under any name or link.
    """
    try:
        fault = _fault(path, kind, inputs)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from error
    if fault:
        raise InputError(f"{path}: will not overwrite it, as {fault}; name another file")


def _fault(path: Path, kind: Kind, inputs: Iterable[Path | None]) -> str | None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        return "it is a folder" if path.is_dir() else "it is a device or a pipe"
    for source in filter(None, inputs):
        with suppress(OSError):  # a missing input is for its reader to report
            if os.path.samestat(status, source.stat()):
                return "it is an input of this command"
    with path.open("rb") as file:
        if (start := file.read(512)) and not re.match(kind.start, start, re.DOTALL):
            return f"it is not {kind.name}"
    # A rename would replace it all the same, and root may write anything.
    return None if status.st_mode & 0o222 else "it is read-only"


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
