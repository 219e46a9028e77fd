"""Every coarse filter's score, at full rank, at chosen positions of the coarse planes."""

from typing import NamedTuple

import numpy as np

from streamdet.kernels.jit import inline, inline_allocating
from streamdet.kernels.loops import scratch
from streamdet.kernels.products import BATCH, STRIP, products, window_cells
from streamdet.kernels.simd import WIDTH, filled, load, store

MOST_AT_ONCE = 144  # positions: whole batches, and whole squares of nine
_KEPT = 4 * MOST_AT_ONCE  # those whose scores are remembered: a few targets' worth


class Scorer(NamedTuple):
    """A position is an index into the flat (down, across) map."""

    planes: np.ndarray  # (channels, rows, cols)
    gains: np.ndarray  # (sectors, down, across)
    filters: np.ndarray  # from `as_weights`
    sectors: np.ndarray  # (sectors, filters): 1 for each filter that is in the sector and allowed
    cells: np.ndarray  # where each of a window's cells lies in `planes`, from its first
    scores: np.ndarray  # (_KEPT, filters): the rows are used in turn
    turns: np.ndarray  # when each position was last scored, from 1; and then the latest turn
    places: np.ndarray  # (2, BATCH), scratch


@inline_allocating
def new_scorer(
    planes: np.ndarray,
    gains: np.ndarray,
    filters: np.ndarray,
    bounds: np.ndarray,
    allowed: np.ndarray,
) -> Scorer:
    sectors, down, across = gains.shape
    cells = window_cells(planes, down, across)
    members = np.zeros((sectors, len(filters) * STRIP), np.float32)
    for sector in range(sectors):
        for k in range(bounds[sector], bounds[sector + 1]):
            members[sector, k] = allowed[k]
    scores = scratch(_KEPT * members.shape[1]).reshape(_KEPT, -1)
    turns, places = np.zeros(down * across + 1, np.int32), np.empty((2, BATCH), np.int64)
    return Scorer(planes, gains, filters, members, cells, scores, turns, places)


@inline
def scores_at(scorer: Scorer, position: int) -> int:
    """Where those of a position from the last call of `score` start, in the flat `scores`."""
    return scorer.turns[position] % _KEPT * scorer.scores.shape[1]


@inline
def score(scorer: Scorer, positions: np.ndarray) -> None:
    """Have the scores at hand for up to MOST_AT_ONCE `positions`."""
    planes, gains, filters, sectors, cells, scores, turns, places = scorer
    starts, ends, width, across = places[0], places[1], scores.shape[1], gains.shape[2]
    stale, count = max(turns[-1] - (_KEPT - MOST_AT_ONCE), 0), 0
    for n in range(len(positions)):
        if turns[positions[n]] <= stale:
            turns[positions[n]] = turns[-1] = turns[-1] + 1
            start = positions[n] + positions[n] // across * (planes.shape[2] - across)
            for i in range(count, BATCH):  # the last one fills the batch
                starts[i], ends[i] = start, turns[-1] % _KEPT * width
            count += 1
        if count == BATCH or (count and n == len(positions) - 1):
            products(planes, starts, cells, filters, -np.inf, scores, ends)
            for i in range(count):
                r, c = starts[i] // planes.shape[2], starts[i] % planes.shape[2]
                for at in range(0, width, WIDTH):
                    gain = filled(0)
                    for sector in range(len(gains)):
                        gain += load(sectors, sector * width + at) * filled(gains[sector, r, c])
                    store(scores, ends[i] + at, load(scores, ends[i] + at) * gain)
            count = 0
