"""LabelMe annotations: one JSON file an image."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.labels.locate import Locator, portable, twins
from streamdet.labels.marks import Mark, json_faults
from streamdet.labels.outlines import bounds, fitted_box
from streamdet.labels.text import read_json
from streamdet.media.files import first_bytes

_NEEDS = "LabelMe needs `shapes`, each a rectangle, circle or polygon with a label and points"


def is_labelme(path: Path) -> bool:
    start = first_bytes(path, 4096).replace(b"\0", b"") if path.suffix.lower() == ".json" else b""
    return bool(re.search(rb'"(shapes|imageData)"\s*:', start))


def labelme_marks(files: list[Path], locator: Locator) -> Iterator[Mark]:
    for path in files:
        document = read_json(path)
        with json_faults(str(path), _NEEDS):
            named = document["imagePath"]
            names = [path.stem + portable(named).suffix, named, *twins(Path(path.name))]
            size = (float(document.get("imageWidth") or 0), float(document.get("imageHeight") or 0))
            image = Mark(
                locator.picture(names, [path.parent], str(path)), str(path), image_size=size
            )
            objects: dict[object, list[Any]] = {}  # a group is one object, drawn in pieces
            for number, shape in enumerate(document["shapes"]):
                group = shape.get("group_id")
                key = number if group is None else (shape["label"], group)
                objects.setdefault(key, []).append(shape)
            marks = [_mark(image, shapes, n) for n, shapes in enumerate(objects.values(), 1)]
        yield from marks or [image]


def _mark(image: Mark, shapes: list[Any], number: int) -> Mark:
    if not (label := str(shapes[0]["label"] or "").strip()):
        raise ValueError(f"shape {number} has no label")
    points = np.concatenate([_points(shape) for shape in shapes])
    box, angle = fitted_box(points) if len(shapes) == 1 else (bounds(points), None)
    return replace(
        image,
        place=f"{image.place} shape {number}",
        label=label,
        box=box,
        angle=angle,
        ignore=bool(shapes[0].get("difficult")),
    )


def _points(shape: Any) -> np.ndarray:
    points = np.array(shape["points"], float).reshape(-1, 2)
    kind = shape.get("shape_type") or "polygon"
    if kind == "circle":
        centre, rim = points
        return centre + np.array([[-1], [1]]) * math.dist(centre, rim)
    if kind not in ("rectangle", "polygon", "mask", "rotation", "oriented_rectangle"):
        raise ValueError(f"{shape['label']!r} is drawn as a {kind}, which has no extent")
    return points
