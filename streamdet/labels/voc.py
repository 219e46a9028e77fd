"""Pascal VOC annotations: one XML file an image. CVAT and roLabelImg add turned boxes."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.errors import InputError
from streamdet.labels.foreign import refusal
from streamdet.labels.locate import Locator, portable, twins
from streamdet.labels.marks import Mark
from streamdet.labels.outlines import bounds
from streamdet.labels.text import read_bytes, read_lines
from streamdet.media.files import first_bytes


def is_voc(path: Path) -> bool:
    # Dropping zero bytes lets the tag show in UTF-16 too.
    start = first_bytes(path, 4096).replace(b"\0", b"") if path.suffix.lower() == ".xml" else b""
    return bool(re.search(rb"<annotation[\s>/]", start))


def annotations_of(listing: Path) -> Path | None:
    """The folder of XML files that a list under ImageSets/ is about."""
    sets = [
        folder for folder in listing.absolute().parents[:2] if folder.name.lower() == "imagesets"
    ]
    root = sets[0].parent if sets else listing.parent
    folders = (root / name for name in ("Annotations", "annotations"))
    return next((f for f in folders if f.is_dir() and any(f.rglob("*.[xX][mM][lL]"))), None)


def listed_marks(listing: Path, annotations: Path, locator: Locator) -> Iterator[Mark]:
    files = []
    for number, line in enumerate(read_lines(listing), 1):
        if not line or line.startswith("#"):
            continue
        name = re.sub(r"\s+-?[01]$", "", line)  # a class's list adds whether it is present
        stems = (line, name, re.sub(r"\.\w+$", "", portable(name).name))
        if file := locator.find([f"{stem}.xml" for stem in stems], [annotations]):
            files.append(file)
        else:  # CVAT writes no XML file for a picture with nothing in it
            image = locator.picture(twins(Path(f"{name}.xml")), _picture_folders(annotations))
            yield Mark(image, f"{listing} line {number}")
    yield from voc_marks(files, locator)


def voc_marks(files: list[Path], locator: Locator) -> Iterator[Mark]:
    pictures = [_picture(path, locator) for path in files]
    located = {mark.label for _, objects in pictures for mark in objects if mark.box}
    for picture, objects in pictures:
        # With no box, one of the boxed classes could be anywhere, and any other name is a tag.
        yield from [mark for mark in objects if mark.label in located] or [picture]


def _picture(path: Path, locator: Locator) -> tuple[Mark, list[Mark]]:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not valid XML: {error}; mend it, and save it as UTF-8") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # a namespace would hide every object
    if root.tag != "annotation":
        raise refusal(path, f"its root is <{root.tag}>, where Pascal VOC has <annotation>")
    width, height = (_number(root, f"size/{key}", str(path), "0") for key in ("width", "height"))
    picture = Mark(_image(path, root, locator), str(path), image_size=(width, height))
    entries = [entry for entry in root.findall("object") if not _flag(entry, "deleted")]
    if not entries and root.find(".//bndbox") is not None and root.find("object") is None:
        raise refusal(path, "its boxes are not in <object> elements, as Pascal VOC's are")
    return picture, [_object(picture, e, f"{path} object {n}") for n, e in enumerate(entries, 1)]


def _object(picture: Mark, entry: Element, place: str) -> Mark:
    if not (label := entry.findtext("name", "").strip()):
        raise InputError(f"{place}: <name> is missing or empty; give the object a label")
    box: tuple[float, ...] | None = None
    clockwise = 0.0
    if entry.find("robndbox") is not None:
        x, y, width, height, radians = (
            _number(entry, f"robndbox/{key}", place) for key in ("cx", "cy", "w", "h", "angle")
        )
        box, clockwise = (x - width / 2, y - height / 2, width, height), math.degrees(radians)
    elif entry.find("bndbox/*") is not None:
        left, top, right, bottom = (
            _number(entry, f"bndbox/{key}", place) for key in ("xmin", "ymin", "xmax", "ymax")
        )
        # VOC counts pixels from 1, and both ends belong to the box.
        box = (left - 1, top - 1, right - left + 1, bottom - top + 1)
        for attribute in entry.findall("attributes/attribute"):
            if attribute.findtext("name", "").strip() == "rotation":
                clockwise = _number(attribute, "value", place, "0")
    elif corners := entry.findall("polygon/pt"):
        box = bounds(np.array([[_number(c, key, place) for key in "xy"] for c in corners]))
    ignore = box is None or _flag(entry, "difficult")
    return replace(
        picture, place=place, label=label, box=box, angle=-clockwise or None, ignore=ignore
    )


def _image(path: Path, root: Element, locator: Locator) -> Path:
    named = portable(root.findtext("filename", "").strip())
    tops = [folder for folder in path.absolute().parents if folder.name == "Annotations"]
    top = tops[0] if tops else path.absolute().parent
    inner = path.absolute().relative_to(top)  # CVAT repeats the pictures' sub-folders
    # Pairs are often renamed together, which leaves a stale name inside the XML.
    names = [f"{inner.with_suffix('')}{named.suffix or '.jpg'}", *twins(inner)]
    names += [str(inner.parent / named.name)] if named.name else []
    return locator.picture(names, _picture_folders(top), str(path))


def _picture_folders(annotations: Path) -> list[Path]:
    root = annotations.parent
    return [annotations, *(root / name for name in ("JPEGImages", "images", "Images", ""))]


def _flag(entry: Element, key: str) -> bool:
    return entry.findtext(key, "").strip().lower() in ("1", "1.0", "true", "yes")


def _number(parent: Element, key: str, place: str, default: str = "") -> float:
    text = parent.findtext(key, "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{place}: <{key}> is {text[:40]!r}; it must be a number") from None
