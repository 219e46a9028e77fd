"""What a label file says, before its pictures are opened, and the step from there to examples."""

import math
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from streamdet.errors import InputError
from streamdet.labels.model import Box, Example
from streamdet.labels.outlines import fitted_box
from streamdet.media import FileFrame, read_frames

_NAMED_IN_A_MESSAGE = 5


@dataclass(frozen=True, slots=True)
class Mark:
    """One statement about an image: it holds this object or, with no label, none."""

    image: Path
    place: str
    label: str = ""
    box: tuple[float, ...] | None = None  # left, top, width, height; None for the whole image
    fractions: bool = False  # the box is in shares of the image's size
    outline: tuple[float, ...] = ()  # in place of a box: x, y, x, y, ... in such shares
    aspect: float | None = None
    angle: float | None = None
    frame: str = ""  # which picture of a video or a stack; means nothing for a single one
    image_size: tuple[float, float] | None = None  # the width and height that the labeller saw
    stored_size: bool = False  # `image_size` may be from before the picture was turned upright
    ignore: bool = False  # the region is neither object nor clutter, and needs no label

    def __str__(self) -> str:
        return self.place


@contextmanager
def json_faults(place: str, needs: str) -> Iterator[None]:
    """Turn what a document of the wrong shape raises into a message."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{place}: {reason}; {needs}") from None


def examples_of(marks: Iterable[Mark]) -> Iterator[Example]:
    """Check at once that every image exists, then decode them one by one as they are asked for."""
    by_image: dict[str, list[Mark]] = {}
    for mark in marks:
        by_image.setdefault(os.path.abspath(mark.image), []).append(mark)
    missing = [group[0] for group in by_image.values() if not os.path.isfile(group[0].image)]
    if missing:
        lines = [f"{m.place}: no image at {m.image}" for m in missing[:_NAMED_IN_A_MESSAGE]]
        lines.append(
            f"{len(missing)} of {len(by_image)} images are missing; "
            "paths are absolute or relative to the label file, and --images DIR looks elsewhere"
        )
        raise InputError("\n".join(lines))
    return chain.from_iterable(map(_file_examples, by_image.values()))


def _file_examples(marks: list[Mark]) -> Iterator[Example]:
    frames = _frames(marks[0])
    ahead = list(islice(frames, 2))
    if len(ahead) == 1:
        yield _example(ahead[0], marks)
        return
    everywhere = [mark for mark in marks if not mark.frame]
    by_frame: dict[int, list[Mark]] = {}
    for mark in marks:
        if mark.frame.isdecimal() and len(mark.frame) < 12:
            by_frame.setdefault(int(mark.frame), []).append(mark)
        elif mark.frame or mark.box or mark.outline:
            raise InputError(
                f"{mark.place}: {mark.image} holds several frames; "
                "say which, counting from 0, in a column `frame`"
            )
    for frame in chain(ahead, frames):
        if here := everywhere + by_frame.pop(frame.index, []):
            yield _example(frame, here)
        if not everywhere and not by_frame:
            return
    for index, left_over in by_frame.items():
        raise InputError(
            f"{left_over[0].place}: {frame.path} has no frame {index}; "
            f"its frames are 0 to {frame.index}"
        )


def _frames(mark: Mark) -> Iterator[FileFrame]:
    try:
        yield from read_frames(mark.image)
    except InputError as error:
        if mark.place == str(mark.image):
            raise
        raise InputError(f"{mark.place}: {error}") from None


def _example(frame: FileFrame, marks: list[Mark]) -> Example:
    # Keyed by content: a row pasted twice is one object.
    boxes: dict[tuple[object, ...], Box] = {}
    ignored: dict[tuple[object, ...], Box] = {}
    blank = None
    for mark in marks:
        if mark.label or mark.ignore:
            _check_size(mark, frame)
            box = _box(mark, *frame.pixels.shape[:2])
            key = (box.label, box.left, box.top, box.width, box.height, box.angle)
            (ignored if mark.ignore else boxes).setdefault(key, box)
        else:
            blank = blank or mark
    if boxes and blank:
        raise InputError(
            f"{blank.place}: an empty label says that {frame.name} holds no target, but "
            f"{next(iter(boxes.values())).place} labels one; fill in the label or delete the row"
        )
    objects, regions = tuple(boxes.values()), tuple(ignored.values())
    return Example(frame.name, frame.pixels, objects, frame.alpha, regions)


def _check_size(mark: Mark, frame: FileFrame) -> None:
    rows, cols = frame.pixels.shape[:2]
    if not mark.image_size or not all(mark.image_size) or mark.image_size == (cols, rows):
        return
    sideways = frame.turned and mark.image_size == (rows, cols)
    if sideways and mark.stored_size:
        return
    remedy = (
        "its orientation tag turns it, so remove the tag if the boxes were drawn without it, "
        "or else swap the width and height in the labels"
        if sideways
        else "use the picture that was labelled"
    )
    raise InputError(
        f"{mark.place}: the labels are for a {mark.image_size[0]:g}×{mark.image_size[1]:g} "
        f"picture, not for {mark.image.name}, which is {cols}×{rows}; {remedy}"
    )


def _box(mark: Mark, rows: int, cols: int) -> Box:
    image = f"{mark.image.name}, which is {cols}×{rows}"
    values, angle = mark.box or (0, 0, cols, rows), mark.angle
    if mark.outline:
        values, angle = fitted_box((np.reshape(mark.outline, (-1, 2)) * (cols, rows)).round(2))
    if mark.fractions:  # rounding undoes the few digits that such files are written with
        values = tuple(round(v * n, 2) for v, n in zip(values, (cols, rows) * 2, strict=True))
    left, top, width, height = map(float, values)
    fault = None
    if not all(map(math.isfinite, values)) or width <= 0 or height <= 0:
        fault = "is impossible; its width and height must be above zero"
    elif mark.box and width <= 1 and height <= 1:
        fault = "is no larger than one pixel; give boxes in pixels, not in shares of the image"
    elif left >= cols or top >= rows or left + width <= 0 or top + height <= 0:
        fault = f"lies outside {image}; check the columns' order and the image"
    elif width > 2 * cols or height > 2 * rows:
        fault = f"is far larger than {image}; check the columns' order and the image"
    if fault:
        raise InputError(
            f"{mark.place}: the box (left {left:g}, top {top:g}, width {width:g}, "
            f"height {height:g}) {fault}"
        )
    if not all(math.isfinite(value or 0) for value in (mark.aspect, angle)):
        raise InputError(f"{mark.place}: its rotation or aspect is not a number; correct it")
    label = unicodedata.normalize("NFC", mark.label)
    aspect, angle = (None if a is None else a % 360 for a in (mark.aspect, angle))
    return Box(label, left, top, width, height, aspect, angle, mark.place)
