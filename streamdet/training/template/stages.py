"""Chooses the blocks of a template that its fit reads at each stage."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamdet.errors import InputError
from streamdet.features.pyramid import shrink
from streamdet.kernels.blocks import BLOCK
from streamdet.training.template.patterns import Mix, Pattern, coverage
from streamdet.verifiers.template import Stage

_TOP_BLOCKS, _COARSE_BLOCKS = 14, 20
_FINE_BLOCKS, _WIDE_BLOCKS = 88, 40  # in the last stage: of adjacent pixels, and of spaced ones
_WIDEST = 18  # points across a template, at the widest spacing of the last stage
_TILT = 0.5  # across the first stage's blocks, uneven light is much of the slope
_EVENLY = 0.05  # bounds the weight of the few blocks that fix one way of moving
_FAINT = 0.12  # of the strongest edges: anything fainter may be noise, or differ from part to part


class Piece(NamedTuple):
    """The pixels of a pattern that the screen looks for."""

    left: int
    top: int
    width: int
    height: int


class _Level(NamedTuple):
    """A pattern, sampled every `spacing` pixels."""

    spacing: int
    values: np.ndarray
    usable: np.ndarray  # bool: the samples that the pattern's own pixels settle
    strength: np.ndarray  # of the edges in a block centred just below and right of each sample


def make_stages(pattern: Pattern, mix: Mix, cell: int, piece: Piece) -> tuple[Stage, ...]:
    """From about the screen's `cell` down to the pixels."""
    plane = pattern.plane(mix)
    top = max(round(math.log2(0.6 * cell)), 0)
    widest = max(top, round(math.log2(math.sqrt(plane.size) / _WIDEST)))
    levels = [_level(plane, pattern.known, 2**k) for k in range(widest + 1)]
    levels = levels[:1] + [level for level in levels[1:] if level.usable.sum() >= BLOCK / 2]
    last, levels = _last(pattern, plane, levels), levels[: top + 1]
    # Far from the piece, the screen's angle is too rough. So the fit first grows outwards.
    stages, reach = [], max(piece.width, piece.height) / 2
    y, x = (np.indices(levels[-1].values.shape) + 0.5) * levels[-1].spacing
    apart = np.maximum(abs(x - piece.left - piece.width / 2), abs(y - piece.top - piece.height / 2))
    while apart.max() > 1.5 * reach:
        near = levels[-1]._replace(usable=levels[-1].usable & (apart <= reach))
        stages.append(_coarse(pattern, near, _TOP_BLOCKS))
        reach *= 2.5
    for level in levels[: 0 if top else None : -1]:
        stages.append(_coarse(pattern, level, _COARSE_BLOCKS if stages else _TOP_BLOCKS))
    if not last:
        raise InputError(
            f"{pattern.box.place or pattern.box.label}: the template has no edge to match; "
            "widen its box or its mask to take in the object's outline"
        )
    coarse = [stage for stage in stages if stage]
    return (*(stage.but(tilt=_TILT) for stage in coarse[:1]), *coarse[1:], last)


def _level(plane: np.ndarray, known: np.ndarray, spacing: int) -> _Level:
    usable = known > 0
    if spacing > 1:
        # What an octave's pixels hold, on average over where they may fall.
        plane, known = (shrink([each], spacing // 2) for each in (plane, known))
        plane = cv2.GaussianBlur(plane, (0, 0), 0.7, borderType=cv2.BORDER_REPLICATE)
        inside = known > 0
        known = coverage(known, 1.0)
        # A thin mask covers no sample, and then the filling between its lines must do.
        least = 0.8 * float(np.median(known[inside])) ** 2
        plane, usable = shrink([plane], 2), shrink([known], 2) >= least
    across, down = _slopes(cv2.GaussianBlur(plane, (0, 0), 0.8, borderType=cv2.BORDER_REPLICATE))
    bell = np.array([1, 3, 5, 5, 3, 1], np.float32) / 18
    energy = cv2.sepFilter2D((across**2 + down**2) * usable, -1, bell, bell, anchor=(2, 2))
    return _Level(spacing, plane, usable, np.sqrt(energy.clip(0)))


def _slopes(plane: np.ndarray) -> np.ndarray:
    return np.array(
        [
            cv2.Sobel(plane, -1, dx, 1 - dx, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
            for dx in (1, 0)
        ]
    )


def _choose(level: _Level, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns (blocks, BLOCK) of up to `count` blocks, and their weights.

    They are the strongest in each square of a grid, which is made just fine enough to give so many.
    """
    strength = level.strength * level.usable
    if not strength.any():
        return np.empty((0, BLOCK), int), np.empty((0, BLOCK), int), np.empty(0)
    side = max(3, math.ceil(math.sqrt(np.count_nonzero(level.usable) / count)))
    while True:
        padded = np.pad(strength, [(0, -length % side) for length in strength.shape])
        grid = padded.reshape(-1, side, padded.shape[1] // side, side).swapaxes(1, 2)
        squares = grid.reshape(*grid.shape[:2], -1)
        best = squares.max(axis=2)
        # Not quite the strongest, which may be a glint.
        strong = float(np.sort(best, axis=None)[-1 - min(count, best.size) // 10]) or best.max()
        down, across = np.nonzero(best >= _FAINT * strong)
        if len(down) >= count or side == 3:
            break
        side = max(3, min(side - 1, int(side * max(math.sqrt(len(down) / count), 0.5))))
    kept = np.argsort(-best[down, across], kind="stable")[:count]
    down, across = down[kept], across[kept]
    within = np.divmod(squares[down, across].argmax(axis=1), side)
    seeds = np.column_stack([down * side + within[0], across * side + within[1]])
    near = np.zeros(strength.shape, np.uint8)
    near[seeds[:, 0], seeds[:, 1]] = 1
    points = np.argwhere(level.usable & (cv2.dilate(near, np.ones((BLOCK + 1,) * 2, np.uint8)) > 0))
    nearest = KDTree(points).query(seeds + 0.5, list(range(1, min(BLOCK, len(points)) + 1)))[1]
    chosen = points[nearest[:, np.arange(BLOCK) % nearest.shape[1]]]
    weights = best[down, across] / (best[down, across] + 2 * _FAINT * strong)
    return chosen[..., 0], chosen[..., 1], weights


def _stage(
    pattern: Pattern,
    plane: np.ndarray,
    spacing: int,
    rows: np.ndarray,
    cols: np.ndarray,
    weights: np.ndarray,
    colours: np.ndarray,
) -> Stage | None:
    points = (np.stack([cols, rows], axis=1) + 0.5) * spacing - 0.5 - [[pattern.x], [pattern.y]]
    values, slopes = plane[rows, cols], _slopes(plane)[:, rows, cols].swapaxes(0, 1) / spacing
    if not (kept := np.ptp(values, axis=1) > 1e-4 * np.ptp(plane)).any():
        return None
    arrays = {"points": points, "values": values, "slopes": slopes, "weights": weights}
    # Pixels are blurred a little by interpolation; what shows at a coarse stage is poor focus.
    blurred = cv2.GaussianBlur(plane, (0, 0), 0.5 if spacing == 1 else 1)
    curves = cv2.Laplacian(blurred, -1, borderType=cv2.BORDER_REPLICATE)[rows, cols]
    arrays |= {"curves": curves, "colours": colours}
    stage = Stage(spacing=spacing, **{n: a[kept].astype(np.float32) for n, a in arrays.items()})
    return stage.but(weights=_by_leverage(stage))


def _by_leverage(stage: Stage) -> np.ndarray:
    """Weights that give each way of moving an equal say in the score.

    Otherwise a long part would match on its two sides alone, wherever its ends were.
    """
    hessians = stage.laid_out()[1]["hessian"].reshape(-1, 4, 4).astype(float)
    hessians /= hessians[:, :1, :1] + hessians[:, 1:2, 1:2] + 1e-10
    total = np.tensordot(stage.weights, hessians, 1) + _EVENLY * stage.weights.sum() * np.eye(4)
    leverage = np.einsum("bij,ji->b", hessians, np.linalg.inv(total))
    return (stage.weights * leverage.clip(1e-6)).astype(np.float32)


def _coarse(pattern: Pattern, level: _Level, count: int) -> Stage | None:
    rows, cols, weights = _choose(level, count)
    colours = np.zeros((len(rows), 3))
    return _stage(pattern, level.values, level.spacing, rows, cols, weights, colours)


def _last(pattern: Pattern, plane: np.ndarray, levels: list[_Level]) -> Stage | None:
    """Blocks of every spacing, but all of single pixels: a copy scores 1 wherever it lies."""
    parts = []
    for level in levels:
        spacing, middle = level.spacing, level.spacing // 2
        known = pattern.known[middle::spacing, middle::spacing] > 0
        usable = level.usable & known[: len(level.usable), : level.usable.shape[1]]
        count = _FINE_BLOCKS if spacing == 1 else -(-_WIDE_BLOCKS // (len(levels) - 1))
        rows, cols, weights = _choose(level._replace(usable=usable), count)
        # Cameras and JPEG keep colour at half resolution, so the finest blocks do not show it.
        coloured = np.full(len(rows), pattern.has_colour and (spacing > 1 or len(levels) == 1))
        parts.append((rows * spacing + middle, cols * spacing + middle, weights, coloured))
    rows, cols, weights, coloured = map(np.concatenate, zip(*parts, strict=True))
    colours = np.zeros((len(rows), 3))
    if coloured.any():
        values = plane[rows, cols] - plane[rows, cols].mean(axis=1, keepdims=True)
        colours = np.einsum("bi,bik->bk", values, pattern.pixels[rows, cols]) * coloured[:, None]
    return _stage(pattern, plane, 1, rows, cols, weights, colours)
