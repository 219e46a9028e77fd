"""Text as pixels, in any script. OpenCV's own fonts turn most scripts into question marks."""

from functools import cache, lru_cache
from importlib.resources import files

import numpy as np


def lettering(text: str, size: int) -> np.ndarray:
    """One line of `text`, `size` pixels high, as uint8 ink coverage with a small margin.

    If no installed font has all its characters, the rare ones are written as escapes such as
    \\u6226, so that different labels never look alike.
    """
    from PIL import Image, ImageDraw, ImageFont

    path = _font_with(frozenset(text) - _characters(_bundled_font()))
    if path is None or not text.isprintable():
        path = _bundled_font()
        text = "".join(
            c if c in _characters(path) and c.isprintable() else ascii(c)[1:-1] for c in text
        )
    font = ImageFont.truetype(path, size)
    image = Image.new("L", (round(font.getlength(text)) + 4, sum(font.getmetrics()) + 1))
    ImageDraw.Draw(image).text((2, 0), text, fill=255, font=font)
    return np.asarray(image)


def _bundled_font() -> str:
    return str(files("matplotlib") / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf")


@lru_cache(maxsize=256)
def _font_with(rare: frozenset[str]) -> str | None:
    """A font with Latin letters, digits and the `rare` characters, which the bundled one lacks."""
    if not rare:
        return _bundled_font()
    from matplotlib.font_manager import findSystemFonts

    # A family's plain face tends to have its shortest file name.
    paths = sorted(findSystemFonts(), key=lambda path: (len(path), path))
    return next((path for path in paths if _has(path, rare | set("Az0.#"))), None)


def _has(path: str, characters: frozenset[str]) -> bool:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # one broken font on the system must not stop the drawing
        return False
    return all(font.get_char_index(ord(c)) for c in characters)


@cache
def _characters(path: str) -> frozenset[str]:
    from matplotlib.ft2font import FT2Font

    return frozenset(map(chr, FT2Font(path).get_charmap()))
