"""Detections as labels, for a user to correct and for `train` to read."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamdet.errors import InputError
from streamdet.labels.table import FORMULA
from streamdet.results import Detection
from streamdet.saving import Kind

_COLUMNS = "image,label,left,top,width,height,angle,aspect,frame,confidence,ignore"
_DESCRIPTION = "Detections by streamdet"


@dataclass(frozen=True, slots=True)
class LabelledPicture:
    name: str  # its path from the label file's folder, with forward slashes
    width: int
    height: int
    detections: Sequence[Detection]
    frame: int | None = None  # its place in a video or a stack, if the format `has_frames`
    close_calls: Sequence[Detection] = ()  # written as regions to ignore


@dataclass(frozen=True, slots=True)
class LabelFormat:
    encode: Callable[[Iterable[LabelledPicture]], bytes]
    kind: Kind
    has_frames: bool


def relative_name(picture: Path, label_file: Path) -> str:
    """The name by which `label_file` finds `picture`. Both may then be moved together."""
    here, there = label_file.parent.absolute(), picture.absolute()
    if not there.is_relative_to(here) or ".." in there.parts:  # from a link, ".." leads elsewhere
        here, there = here.resolve(), there.parent.resolve() / there.name
    return Path(os.path.relpath(there, here)).as_posix()


def csv_labels(pictures: Iterable[LabelledPicture]) -> bytes:
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS.split(","))
    writer.writeheader()
    for picture in pictures:
        # No name may pass for a formula or a comment.
        name = picture.name if re.match(r"[\w./]", picture.name) else f"./{picture.name}"
        rows = [_row(*entry) for entry in _in_view(picture)]
        writer.writerows({"image": name, "frame": picture.frame, **row} for row in rows or [{}])
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel needs the mark


def coco_labels(pictures: Iterable[LabelledPicture]) -> bytes:
    images, annotations = [], []
    found: list[tuple[int, Detection, bool]] = []
    for number, p in enumerate(pictures, 1):
        images.append({"id": number, "file_name": p.name, "width": p.width, "height": p.height})
        found += [(number, *entry) for entry in _in_view(p)]
    ids = {label: i for i, label in enumerate(sorted({d.label for _, d, _ in found}), 1)}
    for number, (image_id, detection, ignore) in enumerate(found, 1):
        keys = {"id": number, "image_id": image_id, "category_id": ids[detection.label]}
        annotations.append(keys | _annotation(detection, ignore))
    document = {
        "info": {"description": _DESCRIPTION},
        "licenses": [],
        "categories": [{"id": i, "name": name, "supercategory": ""} for name, i in ids.items()],
        "images": images,
        "annotations": annotations,
    }
    return json.dumps(document).encode() + b"\n"  # ASCII: pycocotools reads in the local encoding


_OURS = "a label file from `detect`"
CSV = LabelFormat(csv_labels, Kind(_OURS, rb"(\xef\xbb\xbf)?" + _COLUMNS.encode()), True)
COCO = LabelFormat(coco_labels, Kind(_OURS, rb".{,40}" + _DESCRIPTION.encode()), False)


def label_format(path: Path) -> LabelFormat:
    if (found := {".csv": CSV, ".json": COCO}.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: give labels a name that ends in .csv or, for COCO, in .json")
    return found


def _in_view(picture: LabelledPicture) -> list[tuple[Detection, bool]]:
    """Each box, and whether to ignore it. One that misses the picture would be refused."""
    return [
        (d, ignore)
        for own, ignore in ((picture.detections, False), (picture.close_calls, True))
        for d in own
        if abs(d.x - (picture.width - 1) / 2) < (picture.width + d.width) / 2 - 0.01
        and abs(d.y - (picture.height - 1) / 2) < (picture.height + d.height) / 2 - 0.01
    ]


def _box(d: Detection) -> list[float]:
    left, top = d.x - (d.width - 1) / 2, d.y - (d.height - 1) / 2
    return [round(value, 2) for value in (left, top, d.width, d.height)]


def _row(d: Detection, ignore: bool) -> dict[str, Any]:
    return {
        "label": f"'{d.label}" if FORMULA.match(d.label.lstrip()) else d.label,
        **dict(zip(("left", "top", "width", "height"), _box(d), strict=True)),
        "angle": None if d.angle is None else round(d.angle, 2),
        "aspect": None if d.aspect is None else round(d.aspect, 2),
        "confidence": f"{d.confidence:.6f}",
        "ignore": 1 if ignore else None,
    }


def _annotation(d: Detection, ignore: bool) -> dict[str, Any]:
    attributes = {} if d.angle is None else {"rotation": round(-d.angle % 360, 2)}  # as CVAT's
    attributes |= {} if d.aspect is None else {"aspect": round(d.aspect, 2)}
    return {
        "bbox": _box(d),
        "area": round(d.width * d.height, 2),
        "iscrowd": int(ignore),
        "segmentation": [],
        "score": d.confidence,
        "attributes": attributes,
    }
