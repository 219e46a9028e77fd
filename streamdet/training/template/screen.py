"""The filters that propose a template's rough poses, and the angles and scales that they try."""

import math

import cv2
import numpy as np

from streamdet.bank import Group
from streamdet.detection.correlator import principal_axes
from streamdet.detection.directions import turned_filters
from streamdet.features.direction import Direction
from streamdet.features.protocol import Features
from streamdet.features.pyramid import shrink
from streamdet.kernels.windows import unit_filter
from streamdet.training.recipe import Range
from streamdet.training.template.patterns import Pattern, coverage
from streamdet.training.template.stages import Piece

_THINNEST = 4  # cells across a template, at least
# Cells along a window, by whether their size was pinned. Of a longer template, a piece is screened.
_LONGEST = {False: 40, True: 64}
_APART = 1.1  # cells that a filter's edges move from one angle or scale to the next, as an RMS
_SCALE_STEPS = 0.07, 0.125  # the least and the most, as logs
_HELD = 0.9  # of each turned filter's energy, by the basis that is correlated
_MARGIN = 4  # cells around a window, for its features to settle
_FAINT = 0.2  # of a template's strong gradients: fainter ones count for less in its filter


def cell_for(patterns: list[Pattern], cells: float) -> int:
    """The cell that gives a square template that many `cells` a side."""
    rows, cols = np.min([pattern.known.shape for pattern in patterns], axis=0)
    cell = min(math.sqrt(rows * cols) / cells, min(rows, cols) / _THINNEST)
    return int(np.clip(round(cell), 1, 1024))


def window_for(patterns: list[Pattern], cell: int, part: float, pinned: bool) -> tuple[int, int]:
    """Rows and columns of cells, for that `part` of the largest template."""
    sides = np.max([pattern.known.shape for pattern in patterns], axis=0) * min(part, 1) / cell
    rows, cols = np.rint(sides).clip(2, _LONGEST[pinned]).astype(int).tolist()
    return rows, cols


def choose_piece(pattern: Pattern, plane: np.ndarray, window: tuple[int, int], cell: int) -> Piece:
    """The window's place on a template: central, or where a longer one's edges best fix it."""
    (rows, cols), height, width = plane.shape, window[0] * cell, window[1] * cell
    top, left = (rows - height) // 2, (cols - width) // 2
    if max(top, left) > cell and min(rows, cols) >= 2 * cell:
        small = cv2.GaussianBlur(shrink([plane], cell), (0, 0), 0.7)
        down, across = np.gradient(small) * shrink([pattern.known], cell)
        xx, xy, yy = (
            cv2.blur(each, window[::-1], anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
            for each in (across * across, across * down, down * down)
        )
        fixed = xx * yy - xy * xy
        fixed = fixed[
            : max(len(small) - window[0], 0) + 1, : max(small.shape[1] - window[1], 0) + 1
        ]
        row, col = np.unravel_index(fixed.argmax(), fixed.shape)
        top, left = int(row) * cell if top > cell else top, int(col) * cell if left > cell else left
    return Piece(left, top, width, height)


def make_filter(
    pattern: Pattern, features: Features, piece: Piece
) -> tuple[np.ndarray, np.ndarray]:
    """The matched filter for a `piece`, and its mask."""
    cell, margin = features.cell, _MARGIN * features.cell
    move = np.array([[1, 0, margin - piece.left], [0, 1, margin - piece.top]], float)
    size, flags = (piece.width + 2 * margin, piece.height + 2 * margin), cv2.INTER_NEAREST
    image = cv2.warpAffine(pattern.pixels, move, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    image = shrink([image], cell / features.pool)
    known = shrink([cv2.warpAffine(pattern.known, move, size, flags=flags)], cell)
    rows, cols = piece.height // cell, piece.width // cell
    inner = np.s_[..., _MARGIN : _MARGIN + rows, _MARGIN : _MARGIN + cols]
    if not isinstance(features, Direction):
        mask = known[inner] >= 0.5 * known.max()
        return unit_filter(features.planes(image)[inner], mask), mask
    # A direction rests on the cells around it, so it counts as far as those are known.
    weights = np.square(coverage(known, 0.6)[inner])
    weights /= weights.max()
    lengths = np.hypot(*np.gradient(features.detail(image)))
    lengths = shrink([lengths], features.pool)[inner] * np.sqrt(weights)
    strong = float(np.sqrt(np.sum(lengths**4) / (np.sum(lengths**2) + 1e-20)))
    h = features.but(faint=_FAINT * strong + 1e-9).planes(image)[inner] * weights
    # With no mean in either channel, it stays blind to a ramp of light however it is turned.
    h -= weights * h.sum(axis=(1, 2), keepdims=True) / weights.sum()
    mask = weights > 0.02
    return unit_filter(h, mask), mask


def poses(
    filters: np.ndarray, rotations: Range | None, scales: Range | None
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Angles and scales whose steps move the filters' edges by about a cell."""
    rows, cols = filters.shape[2:]
    y, x = np.indices((rows, cols))
    squares = (y - (rows - 1) / 2) ** 2 + (x - (cols - 1) / 2) ** 2
    radius = math.sqrt((np.square(filters).sum(axis=1) * squares).sum(axis=(1, 2)).max())
    step = float(np.clip(_APART / max(radius, 1), math.radians(1), 0.35))
    angles, sizes = [0.0], [1.0]
    if rotations and rotations[1] - rotations[0] >= 360 - math.degrees(step):
        count = min(4 * math.ceil(math.pi / 2 / step - 0.2), 360)
        angles = [360 * i / count for i in range(count)]
    elif rotations:
        angles = _rungs(*rotations, math.degrees(step))
    if scales:
        low, high = map(math.log, scales)
        sizes = [math.exp(rung) for rung in _rungs(low, high, float(np.clip(step, *_SCALE_STEPS)))]
    return tuple(angles), tuple(sizes)


def _rungs(low: float, high: float, step: float) -> list[float]:
    """The middles of equal parts of a range. Never zero alone, which would mean no range."""
    count = math.ceil((high - low) / step) or 1
    if count == 1 and low < high and abs(low + high) < 1e-9:
        return [high / 100]
    return [low + (high - low) * (i + 0.5) / count for i in range(count)]


def rank_for(group: Group) -> int | None:
    """How many basis filters hold most of every turned filter; None if that would save little."""
    flat = turned_filters(group).reshape(len(group.angles) * len(group.partitions), -1)
    flat /= np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-12)
    parts = np.cumsum(np.square(principal_axes(flat)[1] @ flat.T), axis=0).min(axis=1)
    rank = int(parts.searchsorted(_HELD)) + 1
    return rank if rank <= min(0.85 * len(flat), len(parts)) else None
