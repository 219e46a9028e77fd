"""Every coarse filter's score, at full rank, at chosen positions of the coarse planes."""

from typing import NamedTuple

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating
from streamdet.kernels.loops import scratch
from streamdet.kernels.simd import WIDTH, filled, load, load_one, store

BATCH = 9  # positions that share one pass over the filters


class Scorer(NamedTuple):
    """A position is an index into the flat (down, across) map."""

    planes: np.ndarray  # (channels, rows, cols)
    gains: np.ndarray  # (sectors, down · across)
    filters: np.ndarray  # (strips, cells, WIDTH): a column for each filter
    sectors: np.ndarray  # (sectors, filters): 1 for each filter that is in the sector and allowed
    cells: np.ndarray  # where each of a window's cells lies in `planes`, from its first
    across: int
    scores: np.ndarray  # (BATCH, filters): what `score_batch` found


@inline_allocating
def new_scorer(
    planes: np.ndarray,
    gains: np.ndarray,
    filters: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
) -> Scorer:
    channels, height, pitch = planes.shape
    sectors, down, across = gains.shape
    rows, cols = height - down + 1, pitch - across + 1
    cells = np.empty(channels * rows * cols, np.int64)
    for k in range(channels):
        for r in range(rows):
            for c in range(cols):
                cells[(k * rows + r) * cols + c] = (k * height + r) * pitch + c
    members = np.zeros((sectors, len(filters) * WIDTH), np.float32)
    for sector in range(sectors):
        for k in range(bounds[sector], bounds[sector + 1]):
            members[sector, k] = allowed[k]
    scores = scratch(BATCH * members.shape[1]).reshape(BATCH, -1)
    return Scorer(planes, gains.reshape(sectors, -1), filters, members, cells, across, scores)


@inline
def score_batch(scorer: Scorer, positions: np.ndarray) -> None:
    """Fill `scorer.scores` for BATCH `positions`."""
    planes, gains, filters, sectors, cells, across, scores = scorer
    width = scores.shape[1]

    def first_cell(i: int) -> int:
        return positions[i] + positions[i] // across * (planes.shape[2] - across)

    p0, p1, p2, p3 = first_cell(0), first_cell(1), first_cell(2), first_cell(3)
    p4, p5, p6, p7, p8 = first_cell(4), first_cell(5), first_cell(6), first_cell(7), first_cell(8)
    for strip in range(len(filters)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = filled(0)
        for i in range(cells.size):
            h, at = load(filters, (strip * cells.size + i) * WIDTH), cells[i]
            s0 += h * load_one(planes, p0 + at)
            s1 += h * load_one(planes, p1 + at)
            s2 += h * load_one(planes, p2 + at)
            s3 += h * load_one(planes, p3 + at)
            s4 += h * load_one(planes, p4 + at)
            s5 += h * load_one(planes, p5 + at)
            s6 += h * load_one(planes, p6 + at)
            s7 += h * load_one(planes, p7 + at)
            s8 += h * load_one(planes, p8 + at)
        for i, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
            gain = filled(0)
            for sector in range(len(gains)):
                members = load(sectors, sector * width + strip * WIDTH)
                gain += members * filled(gains[sector, positions[i]])
            store(scores, i * width + strip * WIDTH, sums * gain)
