"""A bank in words and pictures: what it holds and how it was tuned."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streamdet.bank import Bank, Group
from streamdet.drawing.lettering import lettering
from streamdet.drawing.pictures import to_display
from streamdet.evaluation.tables import confidence
from streamdet.saving import write_atomically

_SIDE, _CAPTION, _GAP = 112, 18, 4
_MOST_DRAWN = 720


def describe(bank: Bank) -> str:
    rows, cols = bank.frame_shape
    lines = [
        f"Bank {bank.content_hash}",
        f"  Threshold    confidence {confidence(bank.threshold)}, for {bank.false_alarms:g} "
        f"false alarms in a frame of {cols}×{rows}",
    ]
    for group, report in zip(bank.groups, bank.report.get("groups", []), strict=False):
        facts = report["facts"] if "facts" in report else _facts(bank, group, report)
        facts = [*facts, *(("Warning", text) for text in report.get("warnings", ()))]
        lines += ["", *(f"  {name:<12} {text}" for name, text in facts)]
    return "\n".join(lines)


def _facts(bank: Bank, group: Group, report: dict[str, Any]) -> list[tuple[str, str]]:
    settings, choices, screening = group, report["choices"], group.screening
    rows, cols = group.masks.shape[1:]
    labels = ", ".join(
        f"{_printable(label)} ({count})" for label, count in report["labels"].items()
    )
    verifier = "none"
    if group.verifiers:
        verifier = f"correntropy MACE, sigma {choices['sigma']:g}, loading {choices['loading']:g}"
    screen = f"1/{screening.reduce} resolution, rank {screening.rank or 'full'}"
    facts = [
        ("Labels", labels + f"; {report['confusers']} confusers" * bool(report["confusers"])),
        ("Features", f"{settings.features.kind}, cell {settings.features.cell} px"),
        ("Window", f"{choices['window']:g} of the box: {cols}×{rows} cells"),
        (
            "Filters",
            f"{len(settings.partitions)} {choices['filter']}, up to {choices['partitions']} a "
            f"class; gamma {choices['gamma']:g}, delta {choices['delta']:g}",
        ),
        ("Verifier", verifier),
        ("Rotations", _searched(settings.angles, "{:.0f}°") if settings.turns else "upright only"),
        ("Scales", _searched(settings.scales, "{:.2f}") if settings.scales != (1,) else "one size"),
        ("Screen", "none: exhaustive" if screening.shortlist is None else screen),
        ("Pinned", ", ".join(report["pinned"]) or "nothing"),
    ]
    accuracy = (
        f"{report['right_label']:.1%} get the right label, {report['recall']:.1%} at the threshold"
    )
    if report["aspect_error"] is not None:
        accuracy += f"; median aspect error {report['aspect_error']:.1f}°"
    if report["held_out"]:
        facts.append(("Held out", accuracy))
    else:
        facts.append(("Held out", f"too few examples. Of distorted copies, {accuracy}"))
    frames = report["clutter_frames"]
    support = "none. The threshold rests on made-up clutter; give --clutter to measure the rate"
    if frames >= 0.05:
        support = (
            f"{frames:.3g} frames' worth, which supports rates down to {1 / frames:.2g} a frame"
        )
        if bank.false_alarms * frames < 1:
            support += f". {bank.false_alarms:g} is extrapolated; give more --clutter to measure it"
    return [*facts, ("Clutter", support)]


def _searched(values: tuple[float, ...], form: str) -> str:
    return f"{form.format(values[0])} to {form.format(values[-1])} in {len(values)} steps"


def _printable(label: str) -> str:
    return label if label.isprintable() else ascii(label)


def trials(bank: Bank) -> str:
    """A table for each group. The loss is a smoothed held-out error rate."""
    lines = []
    for report in bank.report.get("groups", []):
        rows = (
            [list(report["tried"][0]), *(t.values() for t in report["tried"])]
            if report.get("tried")
            else []
        )
        lines += ["", *("".join(f"{value!s:>14}" for value in row) for row in rows)]
    return "\n".join(lines)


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
