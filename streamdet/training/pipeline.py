"""Train a bank."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from streamdet.bank import Bank
from streamdet.labels import Example, read_examples


def train(
    labels: str | Path | Iterable[Example],
    *,
    clutter: str | Path | Iterable[np.ndarray] | None = None,
    targets: Iterable[str] | None = None,
    false_alarms: float = 0.05,
    rotations: tuple[float, float] | None = None,
    scales: tuple[float, float] | None = None,
) -> Bank:
    """Build a bank of one mean template per label."""
    chips: dict[str, list[np.ndarray]] = {}
    for example in read_examples(labels) if isinstance(labels, str | Path) else labels:
        for box in example.boxes:
            if targets is None or box.label in targets:
                top, left = int(box.top), int(box.left)
                chip = example.pixels[top : top + int(box.height), left : left + int(box.width)]
                chips.setdefault(box.label, []).append(chip)
    return Bank(tuple(chips), np.array([np.mean(c, axis=0) for c in chips.values()], np.float32))
