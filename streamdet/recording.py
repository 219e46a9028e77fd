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
# Checking a false marker can cost a pass over the file, so their number has to be limited.
_MAX_BAD_MARKERS = 100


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
        lengths = struct.pack(f"<{len(parts)}Q", *map(len, parts))
        pieces = [_BODY_START.pack(offset_ns, len(parts)), lengths, *parts]
        crc = 0
        for piece in pieces:
            crc = zlib.crc32(piece, crc)
        self._append(b"".join([_PREFIX.pack(_MARKER, crc, sum(map(len, pieces))), *pieces]))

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

    Damage further in costs only the messages that it touches, and raises InputError at the end.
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
    place = sound_until = _FILE_HEADER.size
    count = bad_markers = skipped = 0
    while 0 <= place < size:
        file.seek(place)
        if (message := _read_message(file, size - place)) is not None:
            skipped += place - sound_until
            place = sound_until = file.tell()
            count += 1
            yield message
        elif (bad_markers := bad_markers + 1) > _MAX_BAD_MARKERS:
            raise InputError(f"{path}: too damaged to read past message {count}; copy it again")
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
                place = view.find(_MARKER, place + 1, size)
    if sound_until < size:
        on_cut(f"{path}: cut short; read up to its last whole message, number {count}")
    if skipped:
        raise InputError(f"{path}: {skipped:,} damaged bytes were skipped; copy it again")


def _read_message(file: BinaryIO, available: int) -> Message | None:
    try:
        marker, crc, length = _PREFIX.unpack(file.read(_PREFIX.size))
        if marker != _MARKER or length > available - _PREFIX.size:
            return None
        body = file.read(length)
        if zlib.crc32(body) != crc:
            return None
        offset_ns, count = _BODY_START.unpack_from(body)
        lengths = struct.unpack_from(f"<{count}Q", body, _BODY_START.size)
    except struct.error:
        return None
    parts, start = [], _BODY_START.size + 8 * count
    for part_length in lengths:
        parts.append(body[start : start + part_length])
        start += part_length
    return Message(offset_ns, parts) if parts and start == length else None
