"""YOLO annotations: one text file an image, with a line an object."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from streamdet.errors import InputError
from streamdet.labels.locate import read_text
from streamdet.labels.marks import Mark
from streamdet.media.files import first_bytes, is_image, walk

DATASET_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels/classes.txt")
_LINE = re.compile(rb"\W*\d+(\.0)?([ \t]+[-+\d.,eE]+){4}")


def is_yolo(images: list[Path]) -> bool:
    # A text file beside a picture may be a caption, so there its first line has to show it.
    return any(
        file.is_file()
        and (file.parent != image.parent or _LINE.match(first_bytes(file).replace(b"\0", b"")))
        for image, file in zip(images, map(_label_file, images), strict=True)
    )


def images_beside(folder: Path) -> Path:
    """The images/ twin of a folder under labels/, if there is one; else the folder itself."""
    twin = _swap(folder, "labels", "images")
    return twin if twin.is_dir() else folder


def dataset_marks(path: Path, held_out: bool) -> Iterator[Mark]:
    """The training split of a data.yaml or, if `held_out`, its test or validation split."""
    dataset = _dataset(path)
    splits = ("test", "val") if held_out else ("train",)
    split = next((key for key in splits if dataset.get(key)), None)
    if split is None:
        raise InputError(f"{path}: no `{splits[-1]}` entry; add it, or name a folder of images")
    roots = [path.parent / str(dataset.get("path") or ""), path.parent]
    images: list[Path] = []
    for name in dataset[split] if isinstance(dataset[split], list) else [dataset[split]]:
        if not isinstance(name, str):
            raise InputError(f"{path}: `{split}` must be a folder, or a list of folders")
        # Roboflow writes ../train/images for a folder that lies beside the file.
        tried = [root / n for n in (name.removeprefix("../"), name) for root in roots]
        found = next((place for place in tried if place.exists()), None)
        if found is None:
            raise InputError(f"{path}: `{split}` is {name!r}, which does not exist; correct it")
        if found.is_dir():
            images += filter(is_image, walk(found))
        else:
            images += [found.parent / line for line in _lines(found) if line]
    if images and not is_yolo(images):
        raise InputError(f"{path}: no image has labels; expected {_label_file(images[0])}")
    return _marks(images, _dataset_names(path, dataset))


def folder_marks(folder: Path, images: list[Path]) -> Iterator[Mark]:
    near = [_label_file(images[0]).parent, folder, *folder.absolute().parents[:2]]
    for file in (place / name for place in near for name in (*DATASET_FILES, *_NAME_FILES)):
        if file.is_file() and file.name in DATASET_FILES:
            return _marks(images, _dataset_names(file, _dataset(file)))
        if file.is_file():
            return _marks(images, {str(i): name for i, name in enumerate(_lines(file)) if name})
    return _marks(images, None)


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines()]


def _dataset(path: Path) -> dict[str, Any]:
    try:
        # Every value as text, so that a class called "no" or "007" keeps its name.
        dataset = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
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
    return names


def _swap(path: Path, old: str, new: str) -> Path:
    parts = list(path.parts if old in path.parts else path.absolute().parts)
    if old not in parts:
        return path
    parts[-1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _label_file(image: Path) -> Path:
    beside = image.with_suffix(".txt")
    if beside.is_file() or "images" not in beside.absolute().parts:
        return beside
    return _swap(beside, "images", "labels")


def _marks(images: list[Path], names: dict[str, str] | None) -> Iterator[Mark]:
    for image in images:
        file = _label_file(image)
        lines = _lines(file) if file.is_file() else []
        marks = [
            _mark(image, line, names, f"{file} line {number}")
            for number, line in enumerate(lines, 1)
            if line and not line.startswith("#")
        ]
        yield from marks or [Mark(image, str(image))]


def _mark(image: Path, line: str, names: dict[str, str] | None, place: str) -> Mark:
    try:
        index, *values = (float(word.replace(",", ".")) for word in line.split())
    except ValueError:
        index, values = 0, []
    outline = len(values) >= 6 and len(values) % 2 == 0
    in_range = all(-0.5 <= value <= 1.5 for value in values)
    if not (outline or len(values) in (4, 5)) or not in_range or not float(index).is_integer():
        raise InputError(
            f"{place}: expected `class x y width height` with values from 0 to 1, not {line[:60]!r}"
        )
    key = str(int(index))
    if names is not None and key not in names:
        raise InputError(f"{place}: class {key} has no name; add it to the list of classes")
    if outline:
        xs, ys = values[::2], values[1::2]
        box = (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    else:
        x, y, width, height = values[:4]
        box = (x - width / 2, y - height / 2, width, height)
    return Mark(image, place, key if names is None else names[key], box, fractions=True)
