"""The evidence folder: pictures, and one label file that `train` reads.

The label file never names a picture that is not there. Only pictures named as the daemon names
them are counted or deleted, and rows that a user has changed or added stay as they are.
"""

import codecs
import csv
import io
import os
import re
from pathlib import Path

from streamdet.daemon.snapshot import STEM
from streamdet.labels.writing import CSV, LabelledPicture, csv_labels
from streamdet.saving import check_output, write_atomically

LABELS = "labels.csv"
_OURS = re.compile(STEM + r"\.(png|tif)")
# Of the limit. Making room rewrites the label file, so it is not done for every frame.
_LOW_WATER = 0.9
_HEADER = csv_labels([])


class EvidenceFolder:
    """For one thread. A failure raises OSError or InputError, and leaves the folder usable."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path, self.max_bytes = path, max_bytes
        self.bytes = 0
        self.evicted = 0
        self._labels = path / LABELS
        self._left_as: tuple[int, ...] | None = None  # tells whether another has touched the labels

    def add(self, picture: LabelledPicture, image: bytes) -> bool:
        """Returns False if it would not fit even an empty folder."""
        rows = csv_labels([picture]).removeprefix(codecs.BOM_UTF8).removeprefix(_HEADER)
        size = len(image) + len(rows)
        if size + len(codecs.BOM_UTF8 + _HEADER) > self.max_bytes:
            return False
        if self.bytes + size > self.max_bytes or not self._untouched():
            self.tidy(size)
        write_atomically(self.path / picture.name, image)
        try:
            self._append(rows)
        except OSError:
            (self.path / picture.name).unlink(missing_ok=True)
            raise
        self.bytes += size
        self._left_as = self._signature()
        return True

    def tidy(self, room: int = 0) -> None:
        """Take stock, and drop the oldest pictures unless `room` more bytes fit."""
        self._left_as = None
        self.path.mkdir(parents=True, exist_ok=True)
        check_output(self._labels, CSV.kind)
        with os.scandir(self.path) as entries:
            sizes = {e.name: e.stat().st_size for e in entries if _OURS.fullmatch(e.name)}
        old = self._labels.read_bytes() if self._labels.exists() else b""
        total, leaving = sum(sizes.values()) + max(len(old), len(codecs.BOM_UTF8 + _HEADER)), []
        if total + room > self.max_bytes:
            for name in sorted(sizes):
                if total + room <= _LOW_WATER * self.max_bytes:
                    break
                total -= sizes.pop(name)
                leaving.append(name)
        if (labels := _rows_of(old or codecs.BOM_UTF8 + _HEADER, set(sizes))) != old:
            write_atomically(self._labels, labels)
        for name in leaving:
            (self.path / name).unlink(missing_ok=True)
            self.evicted += 1
        self.bytes, self._left_as = sum(sizes.values()) + len(labels), self._signature()

    def _append(self, rows: bytes) -> None:
        """All of them or none."""
        with self._labels.open("r+b", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            try:
                while rows:
                    rows = rows[file.write(rows) :]
            except OSError:
                file.truncate(end)
                raise

    def _untouched(self) -> bool:
        return self._labels.exists() and self._signature() == self._left_as

    def _signature(self) -> tuple[int, ...]:
        status = self._labels.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _rows_of(labels: bytes, pictures: set[str]) -> bytes:
    """Without the rows of the daemon's pictures that are not among `pictures`."""
    rows = csv.reader(io.StringIO(labels.decode(errors="surrogateescape"), newline=""))
    csv.writer(text := io.StringIO()).writerows(
        row for row in rows if row and (row[0] in pictures or not _OURS.fullmatch(row[0]))
    )
    return text.getvalue().encode(errors="surrogateescape")
