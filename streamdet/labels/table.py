"""Labels in a CSV file, as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path

from streamdet.errors import InputError
from streamdet.labels.foreign import refusal
from streamdet.labels.locate import Locator, portable
from streamdet.labels.marks import Mark
from streamdet.labels.splits import Splitter
from streamdet.labels.text import read_text

_HEADER_WITHIN_ROWS = 100
_SIZED = (("left", "top", "width", "height"), ("bboxx", "bboxy", "bboxwidth", "bboxheight"))
# Beside these, width and height are the image's.
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_OTHER_NAMES = {
    "image": ("filename", "file", "path", "imagepath", "filepath", "imagename", "imagefile"),
    "label": ("class", "classname", "category", "labelname"),
    "ignore": ("difficult", "iscrowd"),
    "split": ("subset",),
}
# Ignoring half a box, or one under other names, would quietly train on whole images.
_BOX_COLUMN = re.compile(
    r"left|top|right|bottom|width|height|.*(box|polygon|coord).*|rect(angle)?|points|geometry"
    r"|(bb|roi|rect|min|max|c|cent(er|re)|left|top)?[xy](\d|min|max|c|cent(er|re)|pos|tl|br)?"
)
_PACKED_BOX = re.compile(r"""["'](x|xmin|left|points)["']\s*:|^[\[(]*(-?[\d.]+[ ,;]+){3}-?[\d.]+""")
_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n"}
FORMULA = re.compile(r"'*[=+\-@]")  # a spreadsheet runs such a cell, unless an apostrophe leads
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand, or just over one?


def table_marks(path: Path, splitter: Splitter, locator: Locator) -> list[Mark]:
    text = read_text(path)
    found = _find_header(text)
    if found is None:
        raise refusal(
            path,
            "no header row with the columns `image` and `label`. Start a CSV file with "
            "image,label,left,top,width,height",
        )
    delimiter, header_row, header = found
    columns = _columns(header, f"{path} row {header_row}")
    rows = list(_records(path, text, found, columns))
    box_keys = _box_keys(columns)
    number_keys = (*box_keys, "aspect", "angle")
    decimal = _decimal_mark([row.get(key, "") for _, row in rows for key in number_keys], delimiter)
    split_of: dict[Mark, str] = {}
    for place, row in rows:
        if not (name := row["image"]):
            raise InputError(f"{place}: the `image` cell is empty; fill it in or delete the row")
        numbers = {
            key: _number(row[key], decimal, f"{place}: `{key}`")
            for key in number_keys
            if row.get(key, "").lower() not in _NO_VALUE
        }
        box, ignore = _box(numbers, box_keys, place), _ignore(row.get("ignore", ""), place)
        if box and not row["label"] and not ignore:
            raise InputError(f"{place}: a box with no label; fill in the label or clear the box")
        owner = str(portable(name)).casefold() if locator.images else ""
        mark = Mark(
            locator.picture([name], [path.parent], owner),
            place,
            row["label"].removeprefix("'") if FORMULA.match(row["label"]) else row["label"],
            box,
            aspect=numbers.get("aspect"),
            angle=numbers.get("angle"),
            frame=row.get("frame", "").removesuffix(".0"),
            ignore=ignore,
        )
        split_of[mark] = row.get("split", "")
    return splitter.keep(split_of, split_of.__getitem__, path)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and has_header(path)


def has_header(path: Path) -> bool:
    return _find_header(read_text(path)) is not None


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)):
        yield number + 1, [cell.strip().strip("\ufeff\u200b\x1a\0") for cell in cells]


def _find_header(text: str) -> tuple[str, int, list[str]] | None:
    """The delimiter, and the number and the cells of the row that names the columns."""
    for delimiter in ",;\t|":
        try:
            for number, cells in islice(_rows(text, delimiter), _HEADER_WITHIN_ROWS):
                if {"image", "label"} <= set(_keys(cells)):
                    return delimiter, number, cells
        except csv.Error:
            continue
    return None


def _keys(header: list[str]) -> list[str]:
    """Column names without case, spacing, a comment sign or a unit such as "(px)"."""
    keys = [re.sub(r"[(\[].{,12}[)\]]$|[\s_#'.-]", "", cell.lower()) for cell in header]
    for name, others in _OTHER_NAMES.items():
        present = [key for key in (name, *others) if key in keys]
        keys = [name if key in present[:1] else key for key in keys]
    return keys


def _box_keys(keys: Container[str]) -> tuple[str, ...]:
    return next((box for box in (*_SIZED, *_CORNERS) if all(key in keys for key in box)), ())


def _columns(header: list[str], place: str) -> dict[str, int]:
    keys = _keys(header)
    box_keys = _box_keys(keys)
    wanted = ("image", "label", "frame", "aspect", "angle", "ignore", "split", *box_keys)
    for key in wanted:
        if keys.count(key) > 1:
            raise InputError(f"{place}: two columns are called `{key}`; rename or delete one")
    boxlike = [cell for cell, key in zip(header, keys, strict=True) if _BOX_COLUMN.fullmatch(key)]
    if boxlike and not box_keys:
        raise InputError(
            f"{place}: a box needs the columns left, top, width and height, in pixels from the "
            f"top left corner, and here are {', '.join(boxlike[:8])}; rename or delete them"
        )
    return {key: keys.index(key) for key in wanted if key in keys}


def _records(
    path: Path, text: str, found: tuple[str, int, list[str]], columns: dict[str, int]
) -> Iterator[tuple[str, dict[str, str]]]:
    delimiter, number, header = found
    unclosed = text.count('"') % 2
    try:
        for number, cells in islice(_rows(text, delimiter), found[1], None):
            place = f"{path} row {number}"
            comment = "".join(cells[:1]).startswith("#") and not any(cells[1:])
            if not any(cells) or cells == header or comment:
                continue
            if any(cells[len(header) :]):
                raise InputError(
                    f"{place}: {len(cells)} cells under a header of {len(header)}; "
                    f"put quotes round any value that contains {delimiter!r}"
                )
            if unclosed and "\n" in cells[-1]:  # it would swallow every later row
                raise InputError(f"{place}: a quote is never closed; close or delete it")
            if not _box_keys(columns) and any(map(_PACKED_BOX.search, cells)):
                raise refusal(path, f"row {number} has its boxes packed into one cell")
            cells += [""] * (len(header) - len(cells))
            yield place, {key: cells[index] for key, index in columns.items()}
    except csv.Error as error:
        raise InputError(f"{path} row {number + 1}: {error}; look for a stray quote") from None


def _decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """The decimal mark that the file's numbers prove.

    With no proof: "" where a point can be taken as decimal, and None where even that is in doubt.
    """
    clear = (cell for cell in cells if not _EITHER_WAY.fullmatch(cell))
    marks = {found[1] for cell in clear if (found := re.search(r"([.,])\d+\D*$", cell))}
    if len(marks) == 1:
        return marks.pop()
    return "" if delimiter != ";" and not marks else None


def _number(cell: str, decimal: str | None, place: str) -> float:
    plain = re.sub(
        r"\s|'|(°|deg|px)$", "", unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    )
    if _EITHER_WAY.fullmatch(plain) and not decimal and (decimal is None or "," in plain):
        raise InputError(
            f"{place} is {cell!r}, whose mark could be a decimal or a thousands one; "
            "write it with no thousands mark, or with other than three decimals"
        )
    if decimal:
        plain = re.sub(rf"(?<=\d)[^\d{decimal}eE](?=\d{{3}}(\D|$))", "", plain)
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place} is {cell[:40]!r}, which is not a number; correct or clear it")
    return value


def _ignore(cell: str, place: str) -> bool:
    if cell.lower() not in _YES | _NO | _NO_VALUE:
        raise InputError(f"{place}: `ignore` is {cell[:40]!r}; write 1 or 0, or leave it empty")
    return cell.lower() in _YES


def _box(numbers: dict[str, float], keys: tuple[str, ...], place: str) -> tuple[float, ...] | None:
    absent = [key for key in keys if key not in numbers]
    if len(absent) == len(keys):
        return None
    if absent:
        raise InputError(
            f"{place}: the box has no {' or '.join(absent)}; "
            "give all four values, or none for the whole image"
        )
    a, b, c, d = (numbers[key] for key in keys)
    return (a, b, c - a, d - b) if keys in _CORNERS else (a, b, c, d)
