"""The loops on either side of the correlator's transforms."""

import numpy as np

from streamdet.kernels.jit import kernel, kernel_no_alloc
from streamdet.kernels.simd import (
    WIDTH,
    filled,
    higher,
    load,
    load_one,
    peak_of,
    store,
    times_conjugate,
)


@kernel_no_alloc
def load_tiles(planes: np.ndarray, pairs: np.ndarray, tiles: np.ndarray, zero_sum: bool) -> None:
    """`pairs` is (n, 2, 2): the first cell of each pair's real tile and imaginary tile."""
    channels, size = planes.shape[0], tiles.shape[1]
    tiles[:] = 0
    for n in range(len(pairs)):
        for part in range(2):
            top, left = pairs[n, part, 0], pairs[n, part, 1]
            rows, cols = min(size, planes.shape[1] - top), min(size, planes.shape[2] - left)
            if min(rows, cols) < 1:
                continue
            # A filter that sums to zero sees no constant, which would only cost precision.
            level = planes[0, top, left] if zero_sum else np.float32(0)
            for k in range(channels):
                for r in range(rows):
                    source, target = planes[k, top + r, left:], tiles[n * channels + k, r, part:]
                    for c in range(cols):
                        target[2 * c] = source[c] - level


@kernel_no_alloc
def multiply(tiles: np.ndarray, spectra: np.ndarray, out: np.ndarray) -> None:
    """out[filter, pair] = Σ over channels of tiles[pair] × conj(spectra[filter])"""
    count, channels = spectra.shape[:2]
    pairs, size = len(tiles) // channels, out[0].size
    for i in range(count * pairs):
        product = out[i]
        for k in range(channels):
            a, b = tiles[i % pairs * channels + k], spectra[i // pairs, k]
            for j in range(0, size, WIDTH):
                term = times_conjugate(load(a, j), load(b, j))
                store(product, j, load(product, j) + term if k else term)


@kernel_no_alloc
def raise_to(highest: np.ndarray, responses: np.ndarray) -> None:
    (pairs, rows, cols), pitch = highest.shape, responses.shape[2]
    for i in range(len(responses)):
        best, values = highest[i % pairs], responses[i]
        for r in range(rows):
            for c in range(0, cols, WIDTH):
                at = r * cols + c
                store(best, at, higher(load(values, r * pitch + c), load(best, at)))


@kernel_no_alloc
def keep_best(
    highest: np.ndarray, pairs: np.ndarray, across: int, gain: np.ndarray, scores: np.ndarray
) -> None:
    for n in range(len(pairs)):
        for part in range(2):
            top, left = pairs[n, part, 0], pairs[n, part, 1]
            for r in range(min(highest.shape[1], scores.shape[0] - top)):
                line, gains = highest[n, r, part:], gain[top + r, left:]
                best = scores[top + r, left : left + across]
                for c in range(best.size):
                    score = line[2 * c] * gains[c]
                    best[c] = score if score > best[c] else best[c]


@kernel
def keep_best_mixed(
    responses: np.ndarray,
    pairs: np.ndarray,
    down: int,
    across: int,
    gains: np.ndarray,
    scores: np.ndarray,
    bounds: np.ndarray,
    mixing: np.ndarray,
    bound: np.ndarray,
    floor: float,
) -> None:
    """Mixes only where the correlator's `bound` allows that a filter may reach the floor."""
    rank, count = mixing.shape
    ceiling = np.empty(2 * across, np.float32)
    response = np.empty(rank, np.float32)
    for row in range(len(pairs) * down):
        n, r = divmod(row, down)
        pair = pairs[n]
        if r >= scores.shape[0] - pair[0, 0]:
            continue
        ceiling[:] = 0
        for i in range(1, rank):
            line, weight = responses[i * len(pairs) + n, r], bound[i] * bound[i]
            for c in range(ceiling.size):
                ceiling[c] += weight * line[c] * line[c]
        line, most, least = responses[n, r], bound[0], bound[-1]
        for c in range(ceiling.size):
            shared = most if line[c] > 0 else least
            ceiling[c] = np.sqrt(ceiling[c]) + shared * line[c]
        for part in range(2):
            y, left = pair[part, 0] + r, pair[part, 1]
            for c in range(min(across, scores.shape[1] - left) if y < scores.shape[0] else 0):
                gain = gains[0, y, left + c]
                for sector in range(1, gains.shape[0]):
                    gain = max(gain, gains[sector, y, left + c])
                if ceiling[2 * c + part] * gain <= floor:
                    continue
                for i in range(rank):
                    response[i] = responses[i * len(pairs) + n, r, 2 * c + part]
                for sector in range(gains.shape[0]):
                    best = filled(0)
                    for at in range(bounds[sector], bounds[sector + 1], WIDTH):
                        mixed = filled(0)
                        for i in range(rank):
                            mixed += load_one(response, i) * load(mixing, i * count + at)
                        best = higher(mixed, best)
                    score = peak_of(best) * gains[sector, y, left + c]
                    scores[y, left + c] = max(scores[y, left + c], score)
