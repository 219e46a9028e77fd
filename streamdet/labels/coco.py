"""COCO annotations."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from streamdet.errors import InputError
from streamdet.labels.locate import Locator, read_bytes, read_text
from streamdet.labels.marks import Mark

_FAULTS = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" and b'"categories"' in read_bytes(path)


def coco_marks(path: Path) -> Iterator[Mark]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    place = str(path)
    try:
        names = {str(entry["id"]): _name(entry) for entry in document["categories"]}
        images = _images(path, document["images"])
        marks: dict[str, list[Mark]] = {key: [] for key in images}
        crowded = set()
        for number, entry in enumerate(document["annotations"], 1):
            place = f"{path} annotation {entry.get('id', number)}"
            key, category = str(entry["image_id"]), str(entry["category_id"])
            if key not in images or category not in names:
                kind, value = ("image", key) if key not in images else ("category", category)
                raise ValueError(f"no {kind} has the id {value}")
            if entry.get("iscrowd") in (1, "1"):
                crowded.add(key)
            else:
                marks[key].append(_mark(images[key], entry, names[category], place))
    except _FAULTS as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{place}: {reason}; COCO needs the lists images, categories and annotations, "
            "each annotation with image_id, category_id and bbox = [left, top, width, height]"
        ) from None
    for key, image in images.items():
        # A crowd is no single object, and a picture of one is not clutter either.
        yield from marks[key] or ([] if key in crowded else [image])


def _name(category: Any) -> str:
    if category["name"] is None or not (name := str(category["name"]).strip()):
        raise ValueError(f"category {category['id']} has no name")
    return name


def _images(path: Path, entries: list[Any]) -> dict[str, Mark]:
    here, above = path.parent, path.absolute().parent.parent
    split = path.stem.removeprefix("instances_")
    inside = ("", split, f"images/{split}", "images", "data")
    folders = [root / name for root in (here, above) for name in inside if (root / name).is_dir()]
    locator = Locator()
    images: dict[str, Mark] = {}
    for entry in entries:
        key, name = str(entry["id"]), entry["file_name"]
        if key in images:
            raise ValueError(f"two images have the id {key}")
        images[key] = Mark(
            locator.find([name, PureWindowsPath(name).name], folders),
            f"{path} image {key}",
            image_size=(float(entry.get("width") or 0), float(entry.get("height") or 0)),
        )
    return images


def _mark(image: Mark, entry: Any, label: str, place: str) -> Mark:
    box = tuple(map(float, entry["bbox"]))
    if len(box) != 4:
        raise ValueError(f"bbox has {len(box)} values")
    # CVAT keeps a turned box's rotation, clockwise, among the attributes.
    attributes = entry.get("attributes")
    rotation = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    if not math.isfinite(rotation):
        raise ValueError(f"the rotation is {rotation}")
    return replace(image, place=place, label=label, box=box, angle=-rotation or None)
