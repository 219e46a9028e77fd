"""YOLO annotations: one text file an image, with a line an object."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from streamdet.errors import InputError
from streamdet.labels.locate import Locator, portable, tails, twins
from streamdet.labels.marks import Mark
from streamdet.labels.splits import Splitter, role
from streamdet.labels.text import read_lines, read_text
from streamdet.media.files import first_bytes, is_image, walk

_USUAL_DATASETS = ("data.yaml", "dataset.yaml", "data.yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels/classes.txt")
_LINE = re.compile(rb"(?m)^\W*\d+(\.0)?([ \t]+[-+\d.,eE]+){4}")
_NAMES_KEY = re.compile(rb"(?m)^\W*names\W*:")

Pair = tuple[Path, Path]  # a picture, and its label file, which a picture of clutter may lack
Names = dict[str, str] | None


def is_label_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and bool(_LINE.search(_start(path)))


def has_labels(pairs: list[Pair]) -> bool:
    # A text file beside a picture may be a caption, so there its lines have to show it.
    return any(
        file.is_file() and (file.parent != image.parent or is_label_file(file))
        for image, file in pairs
    )


def dataset_file(folder: Path) -> Path | None:
    """The folder's data.yaml, under whatever name."""
    files = sorted(folder.glob("[!.]*.y*ml"))
    usual = [file for file in files if file.name in _USUAL_DATASETS]
    files = usual[:1] or [file for file in files if _NAMES_KEY.search(_start(file, 2**16))]
    if len(files) > 1:
        names = ", ".join(file.name for file in files[:5])
        raise InputError(
            f"{folder}: it holds several YOLO data sets ({names}); name the one to use"
        )
    return files[0] if files else None


def dataset_marks(path: Path, splitter: Splitter, locator: Locator) -> Iterator[Mark]:
    dataset = _dataset(path)
    roots = [path.parent / portable(dataset.get("path", "")), path.parent]
    splits = {key: dataset[key] for key in dataset if role(key) and dataset[key]}
    if not splits:
        raise InputError(f"{path}: no `train` entry; add it, or name a folder of images")
    # Roboflow lists all three splits, whichever it wrote.
    written = [key for key in splits if role(key) == "train" or _any(splits[key], roots)]
    keys = splitter.keep(written if len(written) > 1 else splits, str, path)
    pairs: list[Pair] = []
    for key in keys:
        for name in _entries(splits[key]):
            if not isinstance(name, str):
                raise InputError(f"{path}: `{key}` must be a folder, or a list of folders")
            if (place := _place(name, roots)) is None:
                raise InputError(f"{path}: `{key}` is {name!r}, which does not exist; correct it")
            listed = not place.is_dir()
            pairs += listed_pairs(place, locator) if listed else folder_pairs(place, locator)
    return pair_marks(pairs, path, _dataset_names(path, dataset))


def folder_pairs(folder: Path, locator: Locator) -> list[Pair]:
    """From a folder of pictures, of label files, or of both."""
    pictures, labels = (
        twin if (twin := _swap(folder, *words)).is_dir() else folder
        for words in (("labels", "images"), ("images", "labels"))
    )
    if images := [] if locator.images else list(filter(is_image, walk(pictures))):
        return [(image, _label_file(image, locator)) for image in images]
    # Pictures from elsewhere count only with a label file: the rest may be of another split.
    texts = [file for file in walk(labels) if file.suffix.lower() == ".txt"]
    if not any(map(is_label_file, texts)):
        return []
    return [
        (
            locator.picture(twins(_swap(file.absolute(), "labels", "images")), [folder], str(file)),
            file,
        )
        for file in texts
        if is_label_file(file) or not _start(file).strip()
    ]


def listed_pairs(listing: Path, locator: Locator) -> list[Pair]:
    """From a list of pictures. CVAT and Darknet start each line with a folder that is not there."""
    pairs = []
    folders = [listing.parent, listing.absolute().parent.parent]
    for line in read_lines(listing):
        if line and not line.startswith("#"):
            image = locator.picture(tails(line), folders, str(portable(line)))
            file = _label_file(image, locator)
            if locator.images:
                text = portable(line).with_suffix(".txt")
                names = [*tails(str(_swap(text, "images", "labels"))), *tails(str(text))]
                file = locator.find(names, folders) or file
            pairs.append((image, file))
    return pairs


def pair_marks(pairs: list[Pair], place: Path, names: Names = None) -> Iterator[Mark]:
    """Without `names`, they are looked for near the first label file."""
    if pairs and not has_labels(pairs) and all(image.is_file() for image, _ in pairs):
        raise InputError(f"{place}: no image has labels; expected {pairs[0][1]}")
    names = names or (_names_near(pairs[0][1], place) if pairs else None)
    for image, file in pairs:
        marks = [
            _mark(image, line, names, f"{file} line {number}")
            for number, line in enumerate(read_lines(file) if file.is_file() else [], 1)
            if line and not line.startswith("#")
        ]
        yield from marks or [Mark(image, str(image))]


def _start(path: Path, count: int = 512) -> bytes:
    return first_bytes(path, count).replace(b"\0", b"").replace(b"\r", b"\n")


def _entries(split: Any) -> list[Any]:
    return split if isinstance(split, list) else [split]


def _any(split: Any, roots: list[Path]) -> bool:
    places = (_place(name, roots) for name in _entries(split) if isinstance(name, str))
    return any(place and (place.is_file() or any(walk(place))) for place in places)


def _place(name: str, roots: list[Path]) -> Path | None:
    """Roboflow writes ../train/images for a folder that lies beside the file."""
    name = str(portable(name))
    tried = [root / n for n in (name.removeprefix("../"), name) for root in roots]
    without_pictures = (_swap(place, "images", "labels") for place in tried)
    return next((place for place in (*tried, *without_pictures) if place.exists()), None)


def _names_near(file: Path, place: Path) -> Names:
    folder = place if place.is_dir() else place.parent
    near: Iterable[Path] = (file.parent, folder, *folder.absolute().parents[:2])
    for folder in near:
        if dataset := dataset_file(folder):
            return _dataset_names(dataset, _dataset(dataset))
        for listing in (folder / name for name in _NAME_FILES):
            if listing.is_file():
                return _listed_names(listing)
    return None


def _listed_names(path: Path) -> dict[str, str]:
    names = "\n".join(read_lines(path)).rstrip().split("\n")
    if "" in names:  # tools disagree on whether it takes up a number
        raise InputError(
            f"{path} line {names.index('') + 1}: an empty line makes the classes' numbers unclear; "
            "give one name a line"
        )
    return {str(index): name for index, name in enumerate(names)}


def _dataset(path: Path) -> dict[str, Any]:
    try:
        # Every value as text, so that a class called "no" or "007" keeps its name.
        dataset = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, TypeError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(dataset, dict) or not isinstance(dataset.get("path", ""), str):
        raise InputError(f"{path}: not a YOLO data set; it needs `train` and `names`")
    if "kpt_shape" in dataset:
        raise InputError(f"{path}: these are pose labels; export them as detection boxes")
    return {key: value for key, value in dataset.items() if value not in ("null", "~")}


def _dataset_names(path: Path, dataset: dict[str, Any]) -> dict[str, str]:
    names = dataset.get("names")
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(n and isinstance(n, str) for n in names.values()):
        raise InputError(f"{path}: `names` must list the classes, as in names: [car, van]")
    return {key: name.strip() for key, name in names.items()}


def _swap(path: Path, old: str, new: str) -> Path:
    parts = list(path.parts if old in path.parts else path.absolute().parts)
    if old not in parts:
        return path
    parts[-1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _label_file(image: Path, locator: Locator) -> Path:
    beside = image.with_suffix(".txt")
    twin = _swap(beside, "images", "labels")
    return locator.find([beside.name], [beside.parent, twin.parent]) or twin


def _mark(image: Path, line: str, names: Names, place: str) -> Mark:
    try:
        index, *values = (float(word.replace(",", ".")) for word in line.split())
    except ValueError:
        index, values = 0, []
    outline = len(values) >= 6 and len(values) % 2 == 0
    in_range = all(-0.5 <= value <= 1.5 for value in values)
    if not (outline or len(values) in (4, 5)) or not in_range or not float(index).is_integer():
        raise InputError(
            f"{place}: expected `class x y width height` with values from 0 to 1, not "
            f"{line[:60]!r}; export the labels as YOLO, COCO or Pascal VOC"
        )
    key = str(int(index))
    if names is not None and key not in names:
        raise InputError(f"{place}: class {key} has no name; add it to the list of classes")
    label = key if names is None else names[key]
    if outline:
        return Mark(image, place, label, outline=tuple(values))
    x, y, width, height = values[:4]
    return Mark(image, place, label, (x - width / 2, y - height / 2, width, height), fractions=True)
