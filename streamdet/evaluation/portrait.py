"""A bank's filters as a picture."""

import math
from pathlib import Path

import cv2
import numpy as np

from streamdet.bank import Bank
from streamdet.drawing.lettering import lettering
from streamdet.drawing.pictures import to_display
from streamdet.saving import write_atomically

_SIDE, _CAPTION, _GAP = 112, 18, 4
_MOST_DRAWN = 720


def draw_filters(bank: Bank) -> np.ndarray:
    """Every partition's filter, or an even sample of a large bank. Mid grey is zero.

    Gradient filters show the edges that they look for, on black.
    """
    filters = [
        (partition, group.features, h)
        for group in bank.groups
        for partition, h in zip(group.partitions, group.filters, strict=True)
    ]
    pictures = []
    for partition, features, h in filters[:: math.ceil(len(filters) / _MOST_DRAWN)]:
        caption = partition.label + (
            "" if partition.aspect is None else f" {partition.aspect:.0f}°"
        )
        shown = features.picture(h / (np.abs(h).max() or 1))
        pictures.append((caption, shown.astype(np.uint8)))
    return contact_sheet(pictures)


def contact_sheet(pictures: list[tuple[str, np.ndarray]]) -> np.ndarray:
    """Captioned pictures in a grid."""
    side = _SIDE if len(pictures) > 12 else 3 * _SIDE
    across = min(len(pictures), 12 * _SIDE // side)
    pitch_x, pitch_y = side + _GAP, side + _CAPTION + _GAP
    sheet = np.full(
        (math.ceil(len(pictures) / across) * pitch_y, across * pitch_x, 3), 255, np.uint8
    )
    for i, (caption, pixels) in enumerate(pictures):
        cell = sheet[i // across * pitch_y :, i % across * pitch_x + _GAP // 2 :]
        zoom = side / max(pixels.shape[:2])
        size = [max(1, round(length * zoom)) for length in pixels.shape[1::-1]]
        shown = cv2.resize(to_display(pixels), size, interpolation=cv2.INTER_AREA)
        cell[_CAPTION : _CAPTION + size[1], : size[0]] = shown
        ink = lettering(caption, 12)[:_CAPTION, :side, None]
        cell[: ink.shape[0], : ink.shape[1]] = 255 - ink
    return sheet


def save_png(path: Path, picture: np.ndarray) -> None:
    write_atomically(path, cv2.imencode(".png", picture)[1].tobytes())
