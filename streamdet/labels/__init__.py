"""Labels as users have them."""

import csv
from collections.abc import Iterator
from pathlib import Path

import cv2

from streamdet.labels.model import Box, Example

__all__ = ["Box", "Example", "read_examples"]


def read_examples(path: str | Path) -> Iterator[Example]:
    """Yield each labelled picture, decoded, in the order of first mention."""
    path = Path(path)
    rows: dict[str, list[dict[str, str]]] = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        rows.setdefault(row["image"], []).append(row)
    for name, found in rows.items():
        pixels = cv2.imread(str(path.parent / name), cv2.IMREAD_UNCHANGED)
        whole = {"left": 0, "top": 0, "width": pixels.shape[1], "height": pixels.shape[0]}
        keys = (*whole, "aspect", "angle")
        boxes = (
            Box(row["label"], **whole | {k: float(row[k]) for k in keys if row.get(k)})
            for row in found
            if row["label"]
        )
        yield Example(str(path.parent / name), pixels, tuple(boxes))
