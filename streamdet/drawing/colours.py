"""A colour for each label, the same in overlays and on the live page."""

import colorsys
from collections.abc import Iterable

Colour = tuple[int, int, int]  # BGR

# Bright enough to carry black text, and to show on a grey frame.
_FIRST = (
    *("ffd23f", "5cc8ff", "5ae65a", "ff8cf0", "ff9030", "00f5d2"),
    *("ff6464", "a08cff", "ffffff", "b4c814", "ffc8b4", "28b496"),
)
_GOLDEN = 0.381966  # of a turn: each hue falls in the widest gap between those before it


def label_colours(labels: Iterable[str]) -> dict[str, Colour]:
    """A different colour for each label, by its place among them."""
    return {label: _colour(index) for index, label in enumerate(dict.fromkeys(labels))}


def css(colour: Colour) -> str:
    return f"#{bytes(colour[::-1]).hex()}"


def _colour(index: int) -> Colour:
    if index < len(_FIRST):
        red, green, blue = bytes.fromhex(_FIRST[index])
    else:
        shares = colorsys.hls_to_rgb(index * _GOLDEN % 1, (0.6, 0.72, 0.84)[index % 3], 0.9)
        red, green, blue = (round(255 * share) for share in shares)
    return blue, green, red
