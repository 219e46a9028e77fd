"""The cheap first look: where in a frame a target may be, and which filters to try there."""

import math
from typing import NamedTuple

import numpy as np

from streamdet.bank import Screening, Search
from streamdet.detection.correlator import Correlator
from streamdet.detection.poses import TurnedFilters
from streamdet.kernels.maxima import ranked_maxima
from streamdet.kernels.norms import mask_corners, reduce_planes, window_gains
from streamdet.kernels.products import as_weights, window_scores
from streamdet.kernels.shortlist import Listing, shortlist


class Survey(NamedTuple):
    """What the screen saw at one scale."""

    coarse: np.ndarray  # (channels, rows, cols)
    gains: np.ndarray  # (sectors, down, across)
    scores: np.ndarray  # (down, across)
    peaks: np.ndarray  # best first, as indices into the flat `scores`


class Candidates(NamedTuple):
    places: np.ndarray  # (n,) of CANDIDATE
    shortlists: np.ndarray  # (n, length) of ENTRY


def coarsen(filters: np.ndarray, reduce: int) -> np.ndarray:
    """Sum the last two axes in blocks, padding with zeros to whole blocks."""
    *leading, rows, cols = filters.shape
    padded = np.pad(filters, [(0, 0)] * len(leading) + [(0, -rows % reduce), (0, -cols % reduce)])
    blocks = padded.reshape(*leading, -1, reduce, padded.shape[-1] // reduce, reduce)
    return blocks.sum(axis=-3, dtype=np.float32).sum(axis=-1)


class Screen:
    """Coarse scores estimate the exact ones: a filter's own image scores 1 in both."""

    def __init__(self, turned: TurnedFilters, screening: Screening, search: Search) -> None:
        self._screening, reduce = screening, screening.reduce
        coarse = coarsen(turned.filters, reduce)
        kept = np.square(coarse).sum(axis=(1, 2, 3), keepdims=True) / reduce**2
        coarse /= np.maximum(kept, 0.05)
        self._shape = coarse.shape[2], coarse.shape[3]
        self._bounds, self._corners = mask_corners(coarsen(turned.masks, reduce) / reduce**2)
        self._sizes = np.diff(self._bounds)  # of the sectors
        self._by_cell = as_weights(coarse.reshape(len(coarse), -1).T)
        self._spacing = max(1, round(min(turned.upright) / 10 / reduce))
        least = (min(turned.upright),) * 2 if turned.upright != turned.masks.shape[1:] else None
        self._pad = tuple(
            round((side / 2 - search.inside * own) / reduce)
            for side, own in zip(turned.masks.shape[1:], least or turned.upright, strict=True)
        )
        length = min(screening.shortlist or len(coarse), len(coarse))
        # At full rank the screen's peaks are already in the right places.
        mixed = screening.rank is not None and screening.rank < len(coarse)
        radius = (
            min(search.widest, math.ceil(max(turned.upright) / 4 / reduce - 0.5)) if mixed else 0
        )
        self._listing = Listing(
            length,
            reduce,
            radius + 1,  # one more to climb into
            self._pad[0],
            self._pad[1],
            not mixed,
            search.plateau,
            search.slope,
            search.worth_climbing,
            search.worth_searching,
            search.hopeless,
        )
        self.correlator = Correlator(coarse, screening.rank, self._bounds)

    def warm_up(self) -> None:
        self.correlator.warm_up()
        # Noise has no close call, and so would leave this to be compiled on a real frame.
        window_scores(np.empty((0, 0, 0), "f4"), (1, 1), np.empty(0, np.int64), self._by_cell)

    def positions(self, rows: int, cols: int) -> tuple[int, int]:
        """How many coarse positions a feature plane of that size has, down and across."""
        reduce = self._screening.reduce
        down, across = (
            side // reduce + 2 * pad - window + 2
            for side, pad, window in zip((rows, cols), self._pad, self._shape, strict=True)
        )
        return down, across

    def survey(self, planes: np.ndarray, min_score: float) -> Survey | None:
        """The peaks that may reach `min_score`. None if the planes are too small."""
        reduce = self._screening.reduce
        if min(*self.positions(*planes.shape[1:]), *(s // reduce for s in planes.shape[1:])) < 1:
            return None
        coarse, totals = reduce_planes(planes, reduce, *self._pad)
        gains = window_gains(totals, self._corners, *self._shape, reduce**2 * len(planes))
        floor = min_score * self._screening.screen_margin
        scores = self.correlator.best_scores(coarse, gains, floor)
        return Survey(coarse, gains, scores, ranked_maxima(scores, floor, self._spacing))

    def candidates(
        self, survey: Survey, which: slice, min_score: float, allowed: np.ndarray
    ) -> Candidates | None:
        """Shortlists around some of a survey's peaks. `allowed` is per filter."""
        floor = min_score * self._screening.shortlist_margin
        lists = (self._by_cell, self._bounds, allowed, self._listing)
        coarse, gains, scores, peaks = survey
        found = shortlist(coarse, gains, scores, peaks[which], *lists, floor)
        return Candidates(*found) if len(found[0]) else None

    def likeliest(self, survey: Survey, peaks: np.ndarray, count: int) -> np.ndarray:
        """For each peak, the `count` filters with the best coarse scores next to it, in order."""
        (down, across), reduce = survey.scores.shape, self._screening.reduce
        rows, cols = (
            np.clip((peaks[edge][:, None] + reduce // 2) // reduce + pad + (-1, 0, 1), 0, side - 1)
            for edge, pad, side in zip(("top", "left"), self._pad, (down, across), strict=True)
        )
        nines = (rows[:, :, None] * across + cols[:, None]).ravel()
        scores = window_scores(survey.coarse, (down, across), nines, self._by_cell)
        gains = survey.gains.reshape(-1, down * across)[:, nines].T.repeat(self._sizes, axis=1)
        best = (scores[:, : gains.shape[1]] * gains).reshape(len(peaks), 9, -1).max(axis=1)
        return np.sort((-best).argsort()[:, :count])
