"""The bytes and the text of a label file."""

import json
import math
import re
from pathlib import Path
from typing import Any

import charset_normalizer

from streamdet.errors import InputError
from streamdet.media.images import blaming

MAX_FILE_BYTES = 2**30  # twice the annotations of all of COCO

# Excel saves in the system's code page, and the file does not say which. Another script's, read as
# the Western one, gives what no Western word has: runs of accents and signs, or the florin.
_NOT_WESTERN = re.compile(r"[^\0-\x7f\xa0]{3,}|(?<![A-Za-z])[^\0-\x7f\xa0]{2}(?![A-Za-z])|ƒ")


def read_bytes(path: Path) -> bytes:
    with blaming(f"{path}: "):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("a label file may be 1 GiB at most; use a part of it")
        return path.read_bytes()


def read_text(path: Path) -> str:
    """Unicode, as which a valid file is always read, or else Windows-1252."""
    readings = charset_normalizer.from_bytes(
        read_bytes(path),
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        preemptive_behaviour=False,
    )
    reading = min(readings, key=lambda match: match.encoding == "cp1252", default=None)
    with blaming(f"{path}: "):
        if reading is None or (reading.encoding == "cp1252" and _NOT_WESTERN.search(str(reading))):
            raise InputError(
                'its encoding cannot be told; save it as UTF-8 (in Excel, "CSV UTF-8")'
            )
    return str(reading)


def read_lines(path: Path) -> list[str]:
    return [line.strip().strip("\ufeff\x1a") for line in read_text(path).splitlines()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
