"""COCO annotations."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamdet.labels.foreign import refusal
from streamdet.labels.locate import Locator, tails
from streamdet.labels.marks import Mark, json_faults
from streamdet.labels.splits import split_among
from streamdet.labels.text import read_bytes, read_json

_NEEDS = (
    "COCO needs the lists images, categories and annotations, "
    "each annotation with image_id, category_id and bbox = [left, top, width, height]"
)


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" and b'"categories"' in read_bytes(path).replace(
        b"\0", b""
    )


def coco_marks(path: Path, locator: Locator) -> Iterator[Mark]:
    document = read_json(path)
    if not isinstance(document, dict) or "images" not in document:
        raise refusal(path, "it is neither COCO, which has a list of `images`, nor LabelMe")
    with json_faults(str(path), _NEEDS):
        names = {_id(entry["id"]): _name(entry) for entry in document["categories"]}
        images = _images(path, document["images"], locator, _is_label_studios(path, document))
        annotations = list(document["annotations"])
    marks: dict[str, list[Mark]] = {key: [] for key in images}
    for number, entry in enumerate(annotations, 1):
        place = (
            f"{path} annotation {entry.get('id', number) if isinstance(entry, dict) else number}"
        )
        with json_faults(place, _NEEDS):
            key, category = _id(entry["image_id"]), _id(entry["category_id"])
            if key not in images or category not in names:
                kind, value = ("image", key) if key not in images else ("category", category)
                raise ValueError(f"no {kind} has the id {value}")
            marks[key].append(_mark(images[key], entry, names[category], place))
    for key, image in images.items():
        yield from marks[key] or [image]


def _id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _name(category: Any) -> str:
    if category["name"] is None or not (name := str(category["name"]).strip()):
        raise ValueError(f"category {category['id']} has no name")
    return name


def _is_label_studios(path: Path, document: Any) -> bool:
    return path.name == "result.json" or "Label Studio" in str(document.get("info"))


def _images(path: Path, entries: list[Any], locator: Locator, studio: bool) -> dict[str, Mark]:
    here, above = path.parent, path.absolute().parent.parent
    subset = path.stem.removeprefix("instances_")
    split = split_among(path.stem.split("_")) or subset
    inside = dict.fromkeys([subset, f"images/{subset}", split, f"images/{split}", "images", "data"])
    folders = [
        root / name for root in (here, above) for name in ("", *inside) if (root / name).is_dir()
    ]
    images: dict[str, Mark] = {}
    for entry in entries:
        key, name = _id(entry["id"]), entry["file_name"]
        if key in images:
            raise ValueError(f"two images have the id {key}")
        images[key] = Mark(
            locator.picture(tails(name), folders, name),
            f"{path} image {key}",
            image_size=(float(entry.get("width") or 0), float(entry.get("height") or 0)),
            stored_size=studio,
        )
    return images


def _mark(image: Mark, entry: Any, label: str, place: str) -> Mark:
    box = tuple(map(float, entry["bbox"]))
    if len(box) != 4:
        raise ValueError(f"bbox has {len(box)} values")
    # Label Studio scales a rectangle by the upright size, but a polygon by the one that it states.
    size = image.image_size or (0, 0)
    if fractions := bool(image.stored_size and entry.get("segmentation") and all(size)):
        box = tuple(value / side for value, side in zip(box, size * 2, strict=True))
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    aspect = attributes.get("aspect")
    return replace(
        image,
        place=place,
        label=label,
        box=box,
        fractions=fractions,
        angle=-float(attributes.get("rotation") or 0) or None,  # CVAT's, which is clockwise
        aspect=aspect if type(aspect) in (int, float) else None,
        ignore=any(entry.get(key) in (1, "1", "true", "True") for key in ("iscrowd", "ignore")),
    )
