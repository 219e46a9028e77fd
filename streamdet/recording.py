"""A stream's messages in a file, byte for byte, each with the time of its arrival.

docs/recordings.md gives the layout. A file is only appended to and has no index, so a crash can
cost only the message that was being written.
"""

import mmap
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from streamdet.errors import InputError

SIGNATURE = b"\x89SDREC\r\n"
VERSION = 1

_FILE_HEADER = struct.Struct("<8sIq")  # signature, version, Unix time of the start in ns
_MARKER = b"\xa5MSG"
_PREFIX = struct.Struct("<4sIQ")  # marker, CRC-32 of the body, length of the body
_BODY_START = struct.Struct("<QI")  # ns since the start, number of parts; their lengths follow
_HEAD = struct.Struct(_PREFIX.format + _BODY_START.format[1:])
_MAX_OFFSET_NS = 10 * 365 * 86_400 * 10**9  # no recorder runs for longer
# Damage wastes less than one pass over the file. Messages forged inside one another could waste a
# pass each.
_MAX_WASTED_PASSES = 8


@dataclass(frozen=True, slots=True)
class Message:
    offset_ns: int  # since the recording began, on a clock that never steps
    parts: list[bytes]


class RecordingWriter:
    """Writes a new recording. An existing file is replaced only with `overwrite`."""

    def __init__(self, path: str | Path, *, overwrite: bool = False) -> None:
        self._path = path
        try:
            self._file = open(path, "wb" if overwrite else "xb", buffering=0)  # noqa: SIM115
        except FileExistsError:
            raise InputError(f"{path}: it exists; choose another name, or add --force") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from None
        self._start_ns = time.monotonic_ns()
        self._append(_FILE_HEADER.pack(SIGNATURE, VERSION, time.time_ns()))

    def write(self, parts: Sequence[bytes], offset_ns: int | None = None) -> None:
        """Append a message, which arrived now unless `offset_ns` says when."""
        if offset_ns is None:
            offset_ns = time.monotonic_ns() - self._start_ns
        body = _body(parts, offset_ns)
        self._append(b"".join([_PREFIX.pack(_MARKER, _checksum(body), sum(map(len, body))), *body]))

    def _append(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise InputError(
                f"{self._path}: cannot be written: {error.strerror}; the messages so far are kept"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            if os.path.isfile(self._path):
                os.fsync(self._file)


def read_recording(
    path: str | Path, on_cut: Callable[[str], None] = lambda note: None
) -> Iterator[Message]:
    """Yield every whole message. An unfinished end is no error; `on_cut` is told of it.

    Damage costs only the messages that it touches, and raises InputError at the end.
    """
    try:
        with open(path, "rb") as file:
            _check_header(path, file.read(_FILE_HEADER.size))
            yield from _messages(path, file, on_cut)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _check_header(path: str | Path, header: bytes) -> None:
    if len(header) < _FILE_HEADER.size or not header.startswith(SIGNATURE):
        raise InputError(f"{path}: not a recording; make one with `streamdet record`")
    version = _FILE_HEADER.unpack(header)[1]
    if version != VERSION:
        raise InputError(f"{path}: a recording of version {version}; upgrade streamdet to read it")


def _messages(path: str | Path, file: BinaryIO, on_cut: Callable[[str], None]) -> Iterator[Message]:
    size = os.fstat(file.fileno()).st_size
    place = read_until = _FILE_HEADER.size
    count = skipped = wasted = 0
    while 0 <= place < size:
        file.seek(place)
        if (message := _read_message(file, size - place)) is not None:
            skipped += place - read_until
            place = read_until = file.tell()
            count += 1
            yield message
        elif (wasted := wasted + file.tell() - place) > _MAX_WASTED_PASSES * size:
            raise InputError(f"{path}: too damaged to read past message {count}; copy it again")
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
                place = view.find(_MARKER, place + 1, size)
    if read_until < size and _is_unfinished(file, read_until, size):
        on_cut(f"{path}: cut short; read up to its last whole message, number {count}")
    else:
        skipped += size - read_until
    if skipped:
        raise InputError(f"{path}: {skipped:,} damaged bytes were skipped; copy it again")


def _read_head(file: BinaryIO, available: int) -> tuple[int, int, tuple[int, ...]] | None:
    """A message's checksum, offset and part lengths; None if they do not fit one another.

    Raises EOFError if the file ends among them.
    """
    data = file.read(min(_HEAD.size, available))
    if not _MARKER.startswith(data[: len(_MARKER)]):
        return None
    if len(data) < _HEAD.size:
        raise EOFError
    _, crc, length, offset_ns, count = _HEAD.unpack(data)
    parts_bytes = length - _BODY_START.size - 8 * count
    if not count or parts_bytes < 0 or offset_ns > _MAX_OFFSET_NS:
        return None
    if _HEAD.size + 8 * count > available:
        raise EOFError
    lengths = struct.unpack(f"<{count}Q", file.read(8 * count))
    return (crc, offset_ns, lengths) if sum(lengths) == parts_bytes else None


def _read_message(file: BinaryIO, available: int) -> Message | None:
    try:
        if (head := _read_head(file, available)) is None:
            return None
    except EOFError:
        return None
    crc, offset_ns, lengths = head
    if _HEAD.size + 8 * len(lengths) + sum(lengths) > available:
        return None
    parts = [file.read(length) for length in lengths]
    return Message(offset_ns, parts) if _checksum(_body(parts, offset_ns)) == crc else None


def _is_unfinished(file: BinaryIO, start: int, size: int) -> bool:
    """Whether the rest is what a crash leaves: the start of a message, then perhaps zeros."""
    file.seek(start)
    try:
        head = _read_head(file, size - start)
    except EOFError:
        return True
    end = file.tell() + sum(head[2] if head else ())
    if head and end >= size:
        return end > size
    file.seek(end - 1)
    return not any(block.strip(b"\0") for block in iter(lambda: file.read(2**20), b""))


def _body(parts: Sequence[bytes], offset_ns: int) -> list[bytes]:
    lengths = struct.pack(f"<{len(parts)}Q", *map(len, parts))
    return [_BODY_START.pack(offset_ns, len(parts)), lengths, *parts]


def _checksum(pieces: Sequence[bytes]) -> int:
    crc = 0
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
    return crc
