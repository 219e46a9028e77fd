"""Splits windows into sets of like ones."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from streamdet.detection.correlator import principal_axes


def clusters(rows: np.ndarray, count: int) -> list[np.ndarray]:
    """The indices in each of up to `count` clusters, by k-means on the strongest directions."""
    rows = rows - rows.mean(axis=0)
    points = (rows @ principal_axes(rows)[1][:32].T).astype(np.float64)
    count = min(count, len(np.unique(points.round(2), axis=0)))
    best = np.inf, np.zeros(len(rows), int)
    for seed in range(3):
        with warnings.catch_warnings(action="ignore"):  # an empty cluster is simply left out
            centres, owners = kmeans2(points, count, iter=20, minit="++", seed=seed)
        scatter = np.square(points - centres[owners]).sum()
        if scatter < best[0]:
            best = scatter, owners
    return [np.flatnonzero(best[1] == k) for k in np.unique(best[1])]
