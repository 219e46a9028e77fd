"""An account of what was read, so that a misread shows before any time is spent on it."""

from collections import Counter
from collections.abc import Callable, Iterator
from statistics import median

from streamdet.labels.model import Box, Example, Examples


def announced(examples: Examples, say: Callable[[str], None]) -> Iterator[Example]:
    """Pass the examples on and, after the last, say what they held."""
    sizes: Counter[tuple[int, int]] = Counter()
    classes: dict[str, list[Box]] = {}
    empty = ignored = 0
    for example in examples:
        sizes[example.pixels.shape[1], example.pixels.shape[0]] += 1
        empty += not example.boxes
        ignored += len(example.ignored)
        for box in example.boxes:
            classes.setdefault(box.label, []).append(box)
        yield example
    split = f"the {examples.split} split of " if examples.split else ""
    smallest, largest = (pick(sizes, key=lambda size: size[0] * size[1]) for pick in (min, max))
    span = " to ".join(f"{w}×{h}" for w, h in dict.fromkeys([smallest, largest]))
    lines = [
        f"Read {split}{examples.path}: {_count(sizes.total(), 'picture')} of {span}"
        + (f", {empty:,} with no object" if empty else ""),
        *(_class_line(label, classes[label]) for label in sorted(classes)),
    ]
    if ignored:
        lines.append(f"  {_count(ignored, 'region')} set aside, as neither object nor background")
    if ignored and not classes:
        lines.append(
            "  That is all of them. CVAT exports masks as crowds: convert them to polygons"
        )
    say("\n".join(lines))


def _class_line(label: str, boxes: list[Box]) -> str:
    name = label if label.isprintable() else repr(label)
    width, height = median(box.width for box in boxes), median(box.height for box in boxes)
    sides = [round(max(box.width, box.height)) for box in boxes]
    line = f"  {name}: {_count(len(boxes), 'object')}, "
    if min(sides) == max(sides):
        return f"{line}{width:.0f}×{height:.0f} px"
    return f"{line}typically {width:.0f}×{height:.0f} px, longer side {min(sides)} to {max(sides)}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
