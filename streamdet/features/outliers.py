"""Pixels that are no part of the picture, and so must not set a frame's exposure."""

import math

import numpy as np

from streamdet.kernels.jit import inline, kernel_no_alloc

ABSURD = 1e5  # times the range of all other pixels: past what float32 features can span
_FAR = 4  # times that range, or deviations from their mean
_WIDEST_BAR = 1 / 4  # of a picture; more may well be sky


def without_far_ends(ordered: np.ndarray, clipped: bool) -> np.ndarray:
    """Sorted values without the highest and the lowest, where those are far from all the others.

    Far is absurdly far, as a fill value of 9.97e36 is. If they may be `clipped`, much less will do
    for an end that has over a hundredth of the values, while most lie between the ends.
    """
    if not ordered.size:
        return ordered
    low, high = float(ordered[0]), float(ordered[-1])
    start, stop = int(ordered.searchsorted(low, "right")), int(ordered.searchsorted(high))
    if start >= stop:
        return ordered
    above, below = float(ordered[start]), float(ordered[stop - 1])
    clipped &= stop - start > ordered.size / 2 and above < below

    def is_far(gap: float, count: int, others: float) -> bool:
        if clipped and count > ordered.size / 100:
            return gap > _FAR * (below - above)
        return gap > ABSURD * others

    first = start if is_far(above - low, start, high - above) else 0
    return ordered[first : stop if is_far(high - below, ordered.size - stop, below - low) else None]


@inline
def _is_constant(line: np.ndarray) -> bool:
    for value in line:  # noqa: SIM110, as numba has no generator expressions
        if value != line[0]:
            return False
    return True


@inline
def _suspect(lines: np.ndarray, marks: np.ndarray) -> None:
    """Mark the outermost lines, constant ones, and those beside them, where compression rings."""
    marks[0] = marks[-1] = True
    for i in range(len(lines)):
        for near in range(max(i - 1, 0), min(i + 2, len(lines)) if _is_constant(lines[i]) else 0):
            marks[near] = True


@inline
def _confirm(lines: np.ndarray, marks: np.ndarray, mean: float, reach: float) -> float:
    """Keep the marks of lines that lie mostly out of `reach` of the `mean`.

    Returns the share of the lines that the widest run of marks takes.
    """
    run = widest = 0
    for i in range(len(lines)):
        outside = 0
        for k in range(lines.shape[1] if marks[i] else 0):
            outside += abs(lines[i, k] - mean) > reach
        marks[i] = 2 * outside > lines.shape[1]
        run = run + 1 if marks[i] else 0
        widest = max(widest, run)
    return widest / len(lines)


def foreign_lines(sample: np.ndarray, missing: np.ndarray | None) -> np.ndarray | None:
    """The pixels of any bars, dead lines and telemetry rows that are unlike the picture's rest."""
    plane = (sample if sample.ndim == 2 else sample[..., 1]).astype(np.float64, order="C")
    if missing is not None:
        plane[missing] = np.nan
    by_row, by_col = np.zeros(len(plane), np.bool_), np.zeros(plane.shape[1], np.bool_)
    widest = _mark_lines(plane, by_row, by_col) if plane.size else 0
    return by_row[:, None] | by_col if 0 < widest <= _WIDEST_BAR else None


@kernel_no_alloc
def _mark_lines(plane: np.ndarray, by_row: np.ndarray, by_col: np.ndarray) -> float:
    """Returns the share of the picture that the widest bar takes."""
    rows, cols = plane.shape
    _suspect(plane, by_row)
    _suspect(plane.T, by_col)
    count, first, total, squares = 0, 0.0, 0.0, 0.0
    for r in range(rows):
        for c in range(0 if by_row[r] else cols):
            if not by_col[c] and math.isfinite(plane[r, c]):
                first = first if count else plane[r, c]
                step = plane[r, c] - first
                count, total, squares = count + 1, total + step, squares + step * step
    if not squares:
        return 0.0
    mean, reach = first + total / count, _FAR * math.sqrt(squares / count - (total / count) ** 2)
    return max(_confirm(plane, by_row, mean, reach), _confirm(plane.T, by_col, mean, reach))
