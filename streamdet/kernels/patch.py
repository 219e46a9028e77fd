"""The features around one candidate, and a filter's exact scores on them, nine places at a time.

A score is ⟨h, f − mean⟩ / ‖f − mean‖ over the cells that are in the filter's mask and have data.
A place is the row and column, in the patch, of the window's first cell.
"""

from typing import NamedTuple

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating
from streamdet.kernels.loops import scratch
from streamdet.kernels.simd import WIDTH, filled, load, load_within, store, total, whole_vectors
from streamdet.kernels.windows import is_flat

_LEAST_PRESENT = 0.4  # of a window; with less, a few cells could match by chance
_MOST_CANCELLED = 50  # a difference that is smaller than its terms by more has lost too many digits
_ROUGH = -1  # in place of a gain that must be worked out the slow way


class Masks(NamedTuple):
    """The distinct masks, as runs of cells down their columns."""

    runs: np.ndarray  # (n, 2): in a flat patch, a run's first cell and the one below its last
    bounds: np.ndarray  # mask m has the runs from bounds[m] to bounds[m + 1]
    areas: np.ndarray
    pitch: int  # the length of a patch's rows


def mask_runs(masks: np.ndarray, side: int) -> Masks:
    """For patches with `side` places down and across."""
    pitch = whole_vectors(masks.shape[2]) + whole_vectors(side)
    edges = np.diff(masks.swapaxes(1, 2).astype(np.int8), prepend=0, append=0)
    starts, stops = np.argwhere(edges > 0), np.argwhere(edges < 0)
    bounds = starts[:, 0].searchsorted(np.arange(len(masks) + 1))
    runs = np.column_stack([ends[:, 2] * pitch + ends[:, 1] for ends in (starts, stops)])
    return Masks(runs, bounds, masks.sum(axis=(1, 2)), pitch)


class Patch(NamedTuple):
    planes: np.ndarray  # (channels + 1, rows, pitch): less `level`, 0 if missing; then 1 if present
    running: np.ndarray  # (3, rows + 1, pitch): sums down the columns of values, squares and cells
    level: np.ndarray  # one value
    # The first and last row, then column, at which a window misses no cell; whether any does.
    # Unless one does, nothing is kept about which cells are present.
    whole: np.ndarray
    moments: np.ndarray  # (masks, side, 2, padded): each place's mean, and one over its norm or 0
    known: np.ndarray  # (masks, side): the rows of `moments` that have been worked out
    sums: np.ndarray  # (4, padded), scratch


@inline_allocating
def new_patch(filters: np.ndarray, masks: Masks, side: int) -> Patch:
    """With `side` places each way, for `filters` of (count, channels, strips, rows, WIDTH)."""
    _, channels, strips, rows, _ = filters.shape
    height, pitch, count = rows + side - 1, masks.pitch, len(masks.areas)
    padded = pitch - strips * WIDTH
    running = scratch(3 * (height + 1) * pitch).reshape(3, height + 1, pitch)
    running[:, 0] = 0
    return Patch(
        scratch((channels + 1) * height * pitch).reshape(channels + 1, height, pitch),
        running,
        np.empty(1, np.float32),
        np.empty(5, np.int64),
        np.empty((count, side, 2, padded), np.float32),
        np.empty((count, side), np.bool_),
        np.empty((4, padded), np.float32),
    )


@inline
def _mark_present(
    present: np.ndarray, valid: np.ndarray, top: int, left: int, height: int, width: int
) -> bool:
    """Fill in a patch's last plane. Returns whether `valid` left out any of its cells."""
    (down, pitch), gaps = present.shape, False
    for c in range(pitch):
        present[0, c] = (left + c >= 0) & (left + c < width)
    for c in range(0, pitch, WIDTH):
        columns = load(present, c)
        for r in range(down):
            store(present, r * pitch + c, columns if 0 <= top + r < height else filled(0))
    for r in range(max(-top, 0), min(down, height - top) if valid.size else 0):
        start = max(-left, 0)
        source, target = valid[top + r, left + start : left + pitch], present[r, start:]
        for c in range(source.size if start < pitch else 0):
            target[c] = source[c]
            gaps |= not source[c]
    return gaps


@inline
def load_patch(
    patch: Patch, planes: np.ndarray, valid: np.ndarray, top: int, left: int, rows: int, cols: int
) -> None:
    """`rows` and `cols` are the window's."""
    channels, height, width = planes.shape
    out, running, whole, side = patch.planes, patch.running, patch.whole, patch.known.shape[1]
    _, down, pitch = out.shape
    # Taking off a nearby value keeps a pedestal out of the float32 sums.
    y, x = top + down // 2, left + (cols + side) // 2
    level = patch.level[0] = planes[0, min(max(y, 0), height - 1), min(max(x, 0), width - 1)]
    cut_off = min(top, left) < 0 or top + down > height or left + cols + side - 1 > width
    gaps = (cut_off or valid.size > 0) and _mark_present(out[-1], valid, top, left, height, width)
    missing = cut_off or gaps
    whole[0], whole[1] = side if gaps else -top, height - rows - top
    whole[2], whole[3], whole[4] = -left, width - cols - left, missing
    patch.known.reshape(-1)[:] = False
    size, tall = down * pitch, (down + 1) * pitch
    for c in range(0, pitch, WIDTH):
        for k in range(channels):
            # What is read past a row's ends is either missing or in no window.
            source = (k * height + top) * width + left + c
            for r in range(down):
                values = load_within(planes, source + r * width) - filled(level)
                if missing:
                    values = values * load(out, channels * size + r * pitch + c)
                store(out, k * size + r * pitch + c, values)
        sums = squares = cells = filled(0)
        for at in range(c, size, pitch):
            values = load(out, at)
            sums, squares = sums + values, squares + values * values
            for k in range(1, channels):
                values = load(out, k * size + at)
                sums, squares = sums + values, squares + values * values
            store(running, at + pitch, sums)
            store(running, tall + at + pitch, squares)
        for at in range(c, size if missing else 0, pitch):
            cells += load(out, channels * size + at)
            store(running, 2 * tall + at + pitch, cells)


@inline
def _correlate(
    h: np.ndarray, planes: np.ndarray, last: bool, r: int, c: int, stride: int, out: np.ndarray
) -> None:
    """The inner products at the 3×3 places, `stride` apart, around (r, c).

    `h` is (channels, strips, rows, WIDTH). Each channel meets its own plane, or else the `last`.
    Each row of the patch is read once, and meets three rows of `h`.
    """
    channels, strips, rows, _ = h.shape
    _, height, pitch = planes.shape
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = zero = filled(0)
    for k in range(channels):
        corner = ((channels if last else k) * height + r - stride) * pitch + c - stride
        for strip in range(strips):
            start = (k * strips + strip) * rows
            for phase in range(stride):
                second = third = zero
                for y in range(phase, rows + 2 * stride, stride):
                    first = load(h, (start + y) * WIDTH) if y < rows else zero
                    at = corner + y * pitch + strip * WIDTH
                    u, v = load(planes, at), load(planes, at + stride)
                    w = load(planes, at + 2 * stride)
                    a0, a1, a2 = a0 + first * u, a1 + first * v, a2 + first * w
                    b0, b1, b2 = b0 + second * u, b1 + second * v, b2 + second * w
                    c0, c1, c2 = c0 + third * u, c1 + third * v, c2 + third * w
                    second, third = first, second
    out[0], out[1], out[2] = total(a0), total(a1), total(a2)
    out[3], out[4], out[5] = total(b0), total(b1), total(b2)
    out[6], out[7], out[8] = total(c0), total(c1), total(c2)


@inline
def _row_moments(patch: Patch, masks: Masks, m: int, r: int) -> None:
    running, sums, channels = patch.running, patch.sums, len(patch.planes) - 1
    runs, padded = masks.runs[masks.bounds[m] : masks.bounds[m + 1]], sums.shape[1]
    for c in range(0, padded, WIDTH):
        at, tall = r * masks.pitch + c, running[0].size
        values = above = squares = filled(0)
        for i in range(len(runs)):
            start, stop = at + runs[i, 0], at + runs[i, 1]
            values += load(running, stop) - load(running, start)
            before = load(running, tall + start)
            above, squares = above + before, squares + (load(running, tall + stop) - before)
        at, cells = at + 2 * tall, filled(0 if patch.whole[4] else masks.areas[m])
        for i in range(len(runs) if patch.whole[4] else 0):
            cells += load(running, at + runs[i, 1]) - load(running, at + runs[i, 0])
        for i, each in enumerate((cells, values, squares, above + squares)):
            store(sums, i * padded + c, each)
    means, gains = patch.moments[m, r, 0], patch.moments[m, r, 1]
    least, level = np.float32(_LEAST_PRESENT * masks.areas[m]), patch.level[0]
    for c in range(padded):
        count = sums[0, c] * np.float32(channels)
        means[c] = mean = sums[1, c] / (count if count > 0 else np.float32(1))
        energy = sums[2, c] - mean * sums[1, c]
        gain = np.float32(1) / np.sqrt(energy)
        gain = np.float32(0) if is_flat(energy, mean + level, count) else gain
        gain = np.float32(_ROUGH) if energy * np.float32(_MOST_CANCELLED) < sums[3, c] else gain
        gains[c] = np.float32(0) if sums[0, c] < least else gain
    patch.known[m, r] = True


@inline
def _slow_moments(patch: Patch, masks: Masks, m: int, r: int, c: int) -> None:
    """In double precision, for a faint window beside something bright."""
    planes = patch.planes.reshape(len(patch.planes), -1)
    rough, at = np.float64(patch.moments[m, r, 0, c]), r * masks.pitch + c
    count = summed = energy = 0.0
    for i in range(masks.bounds[m], masks.bounds[m + 1]):
        for cell in range(at + masks.runs[i, 0], at + masks.runs[i, 1], masks.pitch):
            for k in range(len(planes) - 1 if not patch.whole[4] or planes[-1, cell] else 0):
                value = planes[k, cell] - rough
                count, summed, energy = count + 1, summed + value, energy + value * value
    mean, energy = rough + summed / count, energy - summed * summed / count
    patch.moments[m, r, 0, c] = mean
    flat = is_flat(energy, mean + patch.level[0], count)
    patch.moments[m, r, 1, c] = 0 if flat else 1 / np.sqrt(energy)


@inline
def score_around(
    patch: Patch, h: np.ndarray, masks: Masks, m: int, r: int, c: int, stride: int, out: np.ndarray
) -> None:
    """Fill `out` with the scores of `h`, which has mask `m`, at 3×3 places around (r, c)."""
    for y in range(r - stride, r + 2 * stride, stride):
        if not patch.known[m, y]:
            _row_moments(patch, masks, m, y)
    whole, moments, weights = patch.whole, patch.moments[m], patch.sums[0]
    missing = not (whole[0] + stride <= r <= whole[1] - stride)
    missing |= not (whole[2] + stride <= c <= whole[3] - stride)
    # With cells missing, the filter no longer sums to zero over what is left.
    for last in range(1 + missing):
        _correlate(h, patch.planes, last == 1, r, c, stride, weights if last else out)
    for i in range(9):
        y, x = r + (i // 3 - 1) * stride, c + (i % 3 - 1) * stride
        if moments[y, 1, x] == _ROUGH:
            _slow_moments(patch, masks, m, y, x)
        product = out[i] - moments[y, 0, x] * weights[i] if missing else out[i]
        out[i] = min(product * moments[y, 1, x], np.float32(1))
