"""Tell which kind of labels a path holds."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from streamdet.errors import InputError
from streamdet.labels import coco, foreign, labelme, table, voc, yolo
from streamdet.labels.locate import Locator
from streamdet.labels.marks import Mark
from streamdet.labels.splits import Splitter, role, split_among
from streamdet.media.files import first_bytes, is_media, walk

_WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_PICTURE_LINE = re.compile(rb"(?im)\A[^,;\t]*\.(png|jpe?g|bmp|tiff?|pgm|webp) *(\r|$)")
_NOT_LABELS = {"images", "jpegimages", "imgs"}  # as beside masks/


def read_marks(path: Path, splitter: Splitter, locator: Locator) -> list[Mark]:
    marks = list((_folder_marks if path.is_dir() else _file_marks)(path, splitter, locator))
    if not marks:
        raise InputError(f"{path}: it lists no images; label at least one")
    _check_spelling(marks)
    return marks


def _check_spelling(marks: list[Mark]) -> None:
    """A slip such as "Van" for "van" would split a class. Single letters may differ in case."""
    spellings = {unicodedata.normalize("NFC", mark.label): mark for mark in reversed(marks)}
    seen: dict[str, Mark] = {}
    for label, mark in spellings.items():
        if "\ufffd" in label or "??" in label:
            raise InputError(
                f"{mark.place}: the label {label!r} has lost letters to an encoding that lacks "
                "them; type it again, and save the file as UTF-8"
            )
        other = seen.setdefault(unicodedata.normalize("NFKC", label).casefold(), mark)
        if other is not mark and len(label) > 1:
            raise InputError(
                f"{mark.place}: the label {mark.label!r} is {other.label!r} in {other.place}; "
                "spell it one way, or give the two classes different names"
            )


def _file_marks(path: Path, splitter: Splitter, locator: Locator) -> Iterable[Mark]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    if labelme.is_labelme(path):
        return labelme.labelme_marks([path], locator)
    if suffix == ".json":
        return coco.coco_marks(path, locator)
    if suffix == ".xml":
        return voc.voc_marks([path], locator)
    if suffix in (".yaml", ".yml"):
        return yolo.dataset_marks(path, splitter, locator)
    if is_media(path):
        return [Mark(path, str(path), path.stem)]
    if first_bytes(path).startswith(_WORKBOOK_SIGNATURES):
        raise InputError(f"{path}: a workbook or an archive; save the sheet as CSV, or unpack it")
    if suffix == ".txt" and _is_list(path) and not table.has_header(path):
        splitter.chosen = path.stem
        return _list_marks(path, locator)
    if yolo.is_label_file(path):
        raise InputError(f"{path}: these are one picture's YOLO labels; name their folder")
    return table.table_marks(path, splitter, locator)


def _is_list(path: Path) -> bool:
    """Whether a text file lists the pictures of a split."""
    start = first_bytes(path).replace(b"\0", b"")
    return bool(_PICTURE_LINE.match(start) or voc.annotations_of(path))


def _list_marks(listing: Path, locator: Locator) -> Iterable[Mark]:
    if annotations := voc.annotations_of(listing):
        return voc.listed_marks(listing, annotations, locator)
    return yolo.pair_marks(yolo.listed_pairs(listing, locator), listing)


def _folder_marks(folder: Path, splitter: Splitter, locator: Locator) -> Iterable[Mark]:
    if dataset := yolo.dataset_file(folder):
        return yolo.dataset_marks(dataset, splitter, locator)
    files = list(walk(folder))
    if lists := _split_lists(folder, files):
        lists = splitter.keep(lists, lambda file: file.stem, folder)
        return [mark for listing in lists for mark in _list_marks(listing, locator)]
    if annotations := _of_kind(files, voc.is_voc):
        return voc.voc_marks(splitter.keep_files(annotations, folder), locator)
    if annotations := _of_kind(files, labelme.is_labelme):
        return labelme.labelme_marks(splitter.keep_files(annotations, folder), locator)
    if yolo.has_labels(pairs := yolo.folder_pairs(folder, locator)):
        depth = len(folder.absolute().parts)  # a twin folder has as many parts
        pairs = splitter.keep(pairs, lambda p: split_among(p[1].absolute().parts[depth:-1]), folder)
        return yolo.pair_marks(pairs, folder)
    if listings := [file for file in files if table.is_table(file) or coco.is_coco(file)]:
        return _file_marks(_one_listing(folder, listings, splitter), splitter, locator)
    if other := next(filter(foreign.may_hold_labels, files), None):
        raise foreign.refusal(
            other, "it is in an unknown format; move it away if it holds no labels"
        )
    return _class_folder_marks(folder, list(filter(is_media, files)), splitter)


def _of_kind(files: list[Path], is_kind: Callable[[Path], bool]) -> list[Path]:
    """With the empty files that a failed save leaves among them, so that those are reported."""
    found = set(filter(is_kind, files))
    kinds = {(file.parent, file.suffix) for file in found}
    return [
        file
        for file in files
        if file in found or ((file.parent, file.suffix) in kinds and not first_bytes(file))
    ]


def _split_lists(folder: Path, files: list[Path]) -> list[Path]:
    """VOC's ImageSets/Main/train.txt, Darknet's train.txt, and their kin. Empty ones are unused."""
    sets = folder.absolute().parent / "ImageSets"
    if folder.absolute().name == "Annotations" and sets.is_dir():
        files = list(walk(sets))
    named = [file for file in files if file.suffix == ".txt" and role(file.stem)]
    lists = [f for f in named if first_bytes(f).strip() and _is_list(f)]
    return [file for file in lists if file.parent.name == "Main"] or lists


def _one_listing(folder: Path, listings: list[Path], splitter: Splitter) -> Path:
    def split_of(file: Path) -> str:
        return split_among([*file.relative_to(folder).parent.parts, *re.split(r"[\W_]", file.stem)])

    listings = splitter.keep(listings, split_of, folder)
    if len(listings) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in listings[:5])
        raise InputError(f"{folder}: it holds several label files ({names}); name the one to use")
    return listings[0]


def _class_folder_marks(folder: Path, files: list[Path], splitter: Splitter) -> list[Mark]:
    if {file.relative_to(folder).parent for file in files} != {Path("train")}:  # pictures of trains
        files = splitter.keep_files(files, folder)
    marks = []
    for file in files:
        folders = list(file.relative_to(folder).parent.parts)
        if splitter.chosen:
            folders.remove(split_among(folders))
        if not folders or folders[0].lower() in _NOT_LABELS:
            splits = "the sub-folders are splits, not labels, so " if splitter.chosen else ""
            raise InputError(
                f"{file}: {splits}it has no label; move it into a sub-folder named after its "
                "label, or give its boxes in a CSV, COCO, Pascal VOC or YOLO file"
            )
        marks.append(Mark(file, str(file), folders[0]))
    return marks
