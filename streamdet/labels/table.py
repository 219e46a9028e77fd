"""Labels in a CSV file, as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from streamdet.errors import InputError
from streamdet.labels.locate import Locator, read_text
from streamdet.labels.marks import Mark

_HEADER_WITHIN_ROWS = 100
_SIZED = ("left", "top", "width", "height")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")  # beside these, width and height are the image's
_NUMBERS = (*_SIZED, *_CORNERS, "aspect", "angle")
_OTHER_NAMES = {
    "image": ("filename", "file", "path", "imagepath", "filepath", "imagename", "imagefile"),
    "label": ("class", "classname", "category"),
}
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand, or just over one?


def table_marks(path: Path) -> Iterator[Mark]:
    text = read_text(path)
    found = _find_header(text)
    if found is None:
        raise InputError(
            f"{path}: no header row with the columns `image` and `label`; start the file with "
            "image,label,left,top,width,height (from a spreadsheet, save it as CSV)"
        )
    delimiter, header_row, header = found
    columns = _columns(header, f"{path} row {header_row}")
    rows = list(_records(path, text, found, columns))
    decimal = _decimal_mark([row.get(key, "") for _, row in rows for key in _NUMBERS], delimiter)
    locator = Locator()
    for place, row in rows:
        if not row["image"]:
            raise InputError(f"{place}: the `image` cell is empty; fill it in or delete the row")
        numbers = {
            key: _number(row[key], decimal, f"{place}: `{key}`")
            for key in _NUMBERS
            if row.get(key, "").lower() not in _NO_VALUE
        }
        box = _box(numbers, _CORNERS if "xmin" in columns else _SIZED, place)
        if box and not row["label"]:
            raise InputError(f"{place}: a box with no label; fill in the label or clear the box")
        yield Mark(
            locator.find([row["image"]], [path.parent]),
            place,
            row["label"],
            box,
            aspect=numbers.get("aspect"),
            angle=numbers.get("angle"),
            frame=row.get("frame", "").removesuffix(".0"),
        )


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and _find_header(read_text(path)) is not None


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
    keys = [re.sub(r"[(\[].{,12}[)\]]$|[\s_#'-]", "", cell.lower()) for cell in header]
    for name, others in _OTHER_NAMES.items():
        present = [key for key in (name, *others) if key in keys]
        keys = [name if key in present[:1] else key for key in keys]
    return keys


def _columns(header: list[str], place: str) -> dict[str, int]:
    keys = _keys(header)
    corners = set(_CORNERS) <= set(keys) and not set(_SIZED) <= set(keys)
    wanted = ("image", "label", "frame", "aspect", "angle", *(_CORNERS if corners else _SIZED))
    for key in wanted:
        if keys.count(key) > 1:
            raise InputError(f"{place}: two columns are called `{key}`; rename or delete one")
    # Ignoring half a box, or one under other names, would quietly train on whole images.
    others = ({"x", "y", "w", "h"}, {"x1", "y1", "x2", "y2"}, {"bbox"})
    boxlike = set(_SIZED) & set(keys) or any(names <= set(keys) for names in others)
    if not corners and boxlike and (absent := [key for key in _SIZED if key not in keys]):
        raise InputError(
            f"{place}: a box needs the columns left, top, width and height, in pixels from the "
            f"top left corner; there is no {' or '.join(absent)}"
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
    return (a, b, c - a, d - b) if keys == _CORNERS else (a, b, c, d)
