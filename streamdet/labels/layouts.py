"""Tell which kind of labels a path holds."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from streamdet.errors import InputError
from streamdet.labels import coco, table, voc, yolo
from streamdet.labels.marks import Mark
from streamdet.media.files import first_bytes, is_image, is_media, walk

_WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


def read_marks(path: Path, held_out: bool) -> list[Mark]:
    marks = list(_folder_marks(path, held_out) if path.is_dir() else _file_marks(path, held_out))
    if not marks:
        raise InputError(f"{path}: it lists no images; label at least one")
    _check_spelling(marks)
    return marks


def _check_spelling(marks: list[Mark]) -> None:
    """A slip such as "Van" for "van" would split a class. Single letters may differ in case."""
    spellings = {unicodedata.normalize("NFC", mark.label): mark for mark in reversed(marks)}
    seen: dict[str, Mark] = {}
    for label, mark in spellings.items():
        other = seen.setdefault(unicodedata.normalize("NFKC", label).casefold(), mark)
        if other is not mark and len(label) > 1:
            raise InputError(
                f"{mark.place}: the label {mark.label!r} is {other.label!r} in {other.place}; "
                "spell it one way, or give the two classes different names"
            )


def _file_marks(path: Path, held_out: bool) -> Iterable[Mark]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    if suffix == ".json":
        return coco.coco_marks(path)
    if suffix == ".xml":
        return voc.voc_marks([path])
    if suffix in (".yaml", ".yml"):
        return yolo.dataset_marks(path, held_out)
    if is_media(path):
        return [Mark(path, str(path), path.stem)]
    if first_bytes(path).startswith(_WORKBOOK_SIGNATURES):
        raise InputError(f"{path}: a workbook or an archive; save the sheet as CSV, or unpack it")
    return table.table_marks(path)


def _folder_marks(folder: Path, held_out: bool) -> Iterable[Mark]:
    for name in yolo.DATASET_FILES:
        if (folder / name).is_file():
            return yolo.dataset_marks(folder / name, held_out)
    files = list(walk(folder))
    if annotations := list(filter(voc.is_voc, files)):
        return voc.voc_marks(annotations)
    twin = yolo.images_beside(folder)
    images = list(filter(is_image, files if twin == folder else walk(twin)))
    if yolo.is_yolo(images):
        return yolo.folder_marks(folder, images)
    # Without this, a data set's train/ and test/ would pass for two labels.
    listings = [file for file in files if table.is_table(file) or coco.is_coco(file)]
    if len(listings) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in listings[:5])
        raise InputError(f"{folder}: it holds several label files ({names}); name the one to use")
    if listings:
        return _file_marks(listings[0], held_out)
    return _class_folder_marks(folder, list(filter(is_media, files)))


def _class_folder_marks(folder: Path, files: list[Path]) -> list[Mark]:
    if loose := [file for file in files if file.parent == folder]:
        raise InputError(
            f"{loose[0]}: it has no label; move it into a sub-folder named after its label, "
            "or list the pictures in a CSV file"
        )
    marks = [Mark(file, str(file), file.relative_to(folder).parts[0]) for file in files]
    labels = {mark.label for mark in marks}
    if "train" in labels and len(labels) > 1 and labels <= {"train", "val", "valid", "test"}:
        raise InputError(f"{folder}: its sub-folders are splits, not labels; name one of them")
    return marks
