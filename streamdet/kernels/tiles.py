"""The loops on either side of the correlator's transforms."""

import numpy as np

from streamdet.kernels.jit import kernel, kernel_no_alloc
from streamdet.kernels.loops import scratch
from streamdet.kernels.products import BATCH, STRIP, products
from streamdet.kernels.simd import WIDTH, filled, higher, highest, load, store, times_conjugate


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
        a, b = i % pairs * channels * size, i // pairs * channels * size
        for j in range(0, size, 2 * WIDTH):
            one = two = filled(0)
            for k in range(channels):
                at = k * size + j
                one += times_conjugate(load(tiles, a + at), load(spectra, b + at))
                two += times_conjugate(load(tiles, a + at + WIDTH), load(spectra, b + at + WIDTH))
            store(out, i * size + j, one)
            store(out, i * size + j + WIDTH, two)


@kernel
def keep_best(
    responses: np.ndarray,
    pairs: np.ndarray,
    down: int,
    across: int,
    gain: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Raise `scores` to the best of the filters' responses, times the `gain`."""
    (_, size, pitch), (rows, cols) = responses.shape, scores.shape
    line, each = scratch(2 * across + WIDTH), len(pairs) * size * pitch
    for row in range(len(pairs) * down):
        n, r = divmod(row, down)
        for c in range(0, 2 * across if pairs[n, 0, 0] + r < rows else 0, WIDTH):
            top = filled(0)
            for at in range((n * size + r) * pitch + c, responses.size, each):
                top = higher(load(responses, at), top)
            store(line, c, top)
        for part in range(2):
            y, left = pairs[n, part, 0] + r, pairs[n, part, 1]
            for c in range(min(across, cols - left) if y < rows else 0):
                x = np.uint64(left + c)
                score = line[np.uint64(2 * c + part)] * gain[y, x]
                scores[y, x] = score if score > scores[y, x] else scores[y, x]


@kernel
def worth_mixing(
    responses: np.ndarray,
    pairs: np.ndarray,
    down: int,
    across: int,
    gains: np.ndarray,
    bound: np.ndarray,
    floor: float,
) -> np.ndarray:
    """Where the correlator's `bound` allows that a filter may reach the floor.

    Returns pairs of places: in the first filter's responses, and in a plane of `gains`.
    """
    (sectors, rows, cols), (_, size, pitch) = gains.shape, responses.shape
    found, count = np.empty((2 * len(pairs) * down * across, 2), np.int64), 0
    ceiling = np.empty(2 * across, np.float32)
    for row in range(len(pairs) * down):
        n, r = divmod(row, down)
        if r >= rows - pairs[n, 0, 0]:
            continue
        for c in range(ceiling.size):
            ceiling[c] = 0
        for i in range(1, len(bound) - 1):
            line, weight = responses[i * len(pairs) + n, r], bound[i] * bound[i]
            for c in range(ceiling.size):
                ceiling[c] += weight * line[c] * line[c]
        line, most, least = responses[n, r], bound[0], bound[-1]
        for c in range(ceiling.size):
            shared = most if line[c] > 0 else least
            ceiling[c] = np.sqrt(ceiling[c]) + shared * line[c]
        for part in range(2):
            y, left = pairs[n, part, 0] + r, pairs[n, part, 1]
            for c in range(min(across, cols - left) if y < rows else 0):
                own, x = ceiling[np.uint64(2 * c + part)], np.uint64(left + c)
                for sector in range(sectors):
                    if own * gains[sector, y, x] > floor:
                        found[count, 0] = (n * size + r) * pitch + 2 * c + part
                        found[count, 1] = y * cols + left + c
                        count += 1
                        break
    return found[:count]


@kernel
def keep_best_mixed(
    responses: np.ndarray,
    places: np.ndarray,
    planes: np.ndarray,
    mixing: np.ndarray,
    gain: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Raise `scores` to the best mixture of the responses, times the `gain`, at some `places`.

    Those are as `worth_mixing` gives them. `planes` says where each basis filter's responses start.
    """
    width = len(mixing) * STRIP
    mixed, batch = scratch(BATCH * width), np.empty((2, BATCH), np.int64)
    for start in range(0, len(places), BATCH):
        count = min(BATCH, len(places) - start)
        for i in range(BATCH):
            batch[0, i], batch[1, i] = places[start + min(i, count - 1), 0], i * width
        products(responses, batch[0], planes, mixing, 0, mixed, batch[1])
        for i in range(count):
            at = places[start + i, 1]
            scores.flat[at] = max(scores.flat[at], highest(mixed, i * width, width) * gain.flat[at])
