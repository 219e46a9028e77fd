"""Pascal VOC annotations: one XML file an image."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from streamdet.errors import InputError
from streamdet.labels.locate import Locator, read_bytes
from streamdet.labels.marks import Mark
from streamdet.media.files import first_bytes

_SUFFIXES = (".jpg", ".png", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")


def is_voc(path: Path) -> bool:
    # Dropping zero bytes lets the tag show in UTF-16 too.
    return path.suffix.lower() == ".xml" and b"<annotation" in first_bytes(path).replace(b"\0", b"")


def voc_marks(files: list[Path]) -> Iterator[Mark]:
    locator = Locator()
    for path in files:
        try:
            root = ElementTree.fromstring(read_bytes(path).lstrip(b" \t\r\n"))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path}: not valid XML: {error}") from None
        if root.tag != "annotation":
            raise InputError(f"{path}: its root is <{root.tag}>; export the labels as Pascal VOC")
        image = _image(path, root, locator)
        size = tuple(_number(root, f"size/{key}", str(path), "0") for key in ("width", "height"))
        objects = root.findall("object")
        if not objects:
            yield Mark(image, str(path))
        for number, entry in enumerate(objects, 1):
            place = f"{path} object {number}"
            if not (label := entry.findtext("name", "").strip()):
                raise InputError(f"{place}: <name> is missing or empty; give the object a label")
            left, top, right, bottom = (
                _number(entry, f"bndbox/{key}", place) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            # VOC counts pixels from 1, and both ends belong to the box.
            box = (left - 1, top - 1, right - left + 1, bottom - top + 1)
            yield Mark(image, place, label, box, image_size=(size[0], size[1]))


def _image(path: Path, root: ElementTree.Element, locator: Locator) -> Path:
    named = PureWindowsPath(root.findtext("filename", "").strip()).name
    # Pairs are often renamed together, which leaves a stale name inside the XML.
    twins = [path.stem + suffix for suffix in (Path(named).suffix, *_SUFFIXES) if suffix]
    above = path.absolute().parent.parent
    folders = [path.parent, above / "JPEGImages", above / "images", above]
    return locator.find([*twins, named or path.stem], folders)


def _number(parent: ElementTree.Element, key: str, place: str, default: str = "") -> float:
    text = parent.findtext(key, "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{place}: <{key}> is {text[:40]!r}; it must be a number") from None
