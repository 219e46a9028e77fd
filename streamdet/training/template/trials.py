"""A group on copies of its own templates, at poses all over the screen's grid."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from streamdet.bank import Group
from streamdet.detection.search import GroupSearch
from streamdet.features.exposure import measure_exposure, normalise
from streamdet.features.pyramid import Pyramid
from streamdet.peaks import Wanted
from streamdet.training.recipe import Range
from streamdet.training.template.clutter import texture
from streamdet.training.template.patterns import Pattern

_COPIES = 12
_MOST_PIXELS = 12e6  # in all of them
_PEAKS = 8  # a copy must be among the screen's first few, as a real frame has more to offer
_FOUND_PX, _SAME = 1.0, 0.97  # a copy is found this near, or elsewhere with this score: a twin


class Copy(NamedTuple):
    frame: np.ndarray
    x: float
    y: float


class Outcome(NamedTuple):
    lost: int
    screen_score: float  # the median, of those found


def make_copies(
    patterns: list[Pattern], rotations: Range | None, scales: Range | None
) -> list[Copy]:
    """Each on texture of its own contrast."""
    rng, copies = np.random.default_rng(0), list[Copy]()
    low, high = np.log(scales or (1, 1))
    usual = np.clip(0, low, high)  # the grid is the same at every scale, so a few will do
    low, high = max(low, usual - 0.3), min(high, usual + 0.3)
    pixels = 0
    while len(copies) < max(_COPIES, len(patterns)) and pixels < _MOST_PIXELS:
        pattern = patterns[len(copies) % len(patterns)]
        angle, scale = rng.uniform(*rotations or (0, 0)), math.exp(rng.uniform(low, high))
        size = scale * math.sqrt(pattern.known.size)
        cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
        extent = scale * np.array([[cos, sin], [sin, cos]]) @ (pattern.width, pattern.height)
        cols, rows = (extent + size / 2 + 8).astype(int).tolist()
        if (pixels := pixels + rows * cols) > 2 * _MOST_PIXELS:
            break
        x, y = np.array([cols, rows]) / 2 + rng.uniform(-1, 1, 2) * size / 8
        pose = cv2.getRotationMatrix2D((pattern.x, pattern.y), angle, scale)
        pose[:, 2] += x - pattern.x, y - pattern.y
        moved = cv2.warpAffine(
            pattern.pixels,
            pose,
            (cols, rows),
            flags=cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REPLICATE,
        )
        known = np.atleast_3d(cv2.warpAffine(pattern.known, pose, (cols, rows)) > 0.1)
        around = texture((rows, cols), size, rng) * pattern.pixels.std() / 2 + pattern.pixels.mean()
        copies.append(
            Copy(np.where(known, np.atleast_3d(moved), np.atleast_3d(around)).squeeze(), x, y)
        )
    return copies


def try_out(group: Group, copies: list[Copy]) -> Outcome:
    search, scores = GroupSearch(group), []
    for frame, x, y in copies:
        peaks = all_peaks(search, frame, _PEAKS)
        near = np.hypot(peaks["x"] - x, peaks["y"] - y) < _FOUND_PX
        if (found := peaks[(near & (peaks["logit"] > 0)) | (peaks["score"] > _SAME)]).size:
            scores.append(found["screen_score"].max())
    return Outcome(len(copies) - len(scores), float(np.median(scores or [0])))


def all_peaks(search: GroupSearch, frame: np.ndarray, keep: int) -> np.ndarray:
    """What comes of the screen's best `keep` peaks at each scale, before any is suppressed."""
    exposure = measure_exposure(frame)
    assert exposure is not None  # it shows a template, and none is flat
    peaks = search.find(Pyramid(*normalise(frame, exposure, colour=True)), Wanted(keep=keep))
    return peaks[np.isfinite(peaks["logit"])]
