"""The batched scores, coarse and exact, against the slow sum."""

import numba
import numpy as np
import pytest

from streamdet.features.pyramid import ALL_VALID
from streamdet.kernels.coarse import MOST_AT_ONCE, new_scorer, score, scores_at
from streamdet.kernels.patch import load_patch, mask_runs, new_patch, score_around
from streamdet.kernels.products import as_weights, window_scores
from streamdet.kernels.simd import in_strips
from streamdet.kernels.windows import unit_filter
from tests.detection.test_oracles import slow_score

SIDE = 19  # more places than a vector holds


@pytest.fixture(scope="module")
def fast_scores():
    @numba.njit
    def scores(planes, valid, top, left, h, masks, rows, cols, r, c, stride):
        patch, out = new_patch(h, masks, SIDE), np.empty(9, np.float32)
        load_patch(patch, planes, valid, top, left, rows, cols)
        score_around(patch, h[0], masks, 0, r, c, stride, out)
        return out

    def run(planes, valid, corner, h, mask, place, stride):
        arrays = in_strips(h[None]), mask_runs(mask[None], SIDE)
        return scores(planes, valid, *corner, *arrays, *mask.shape, *place, stride)

    return run


def slow_scores(planes, valid, corner, h, mask, place, stride):
    margin = 60
    known = np.pad(valid if valid.size else np.ones(planes.shape[1:], bool), margin)
    planes = np.pad(planes, ((0, 0), (margin, margin), (margin, margin)))
    found = []
    for step in np.ndindex(3, 3):
        top, left = np.add(corner, place) + (np.array(step) - 1) * stride + margin
        window = np.s_[..., top : top + mask.shape[0], left : left + mask.shape[1]]
        present = known[window] & mask
        enough = present.sum() >= 0.4 * mask.sum()
        found.append(slow_score(h, planes[window], present) if enough else 0)
    return found


@pytest.mark.parametrize("seed", range(60))
def test_exact_scores_hold_for_any_mask_border_and_gap(fast_scores, seed):
    rng = np.random.default_rng(seed)
    channels, (rows, cols) = rng.choice([1, 3]), rng.integers(4, 36, 2)
    mask = rng.random((rows, cols)) < rng.choice([0.7, 1])
    h = unit_filter(rng.normal(size=(channels, rows, cols)), mask)
    planes = rng.normal(30, 1, (channels, *rng.integers(20, 90, 2))).astype("f4")
    valid = rng.random(planes.shape[1:]) < 0.9 if seed % 3 == 0 else ALL_VALID
    corner = rng.integers(-25, np.array(planes.shape[1:]) - 15)
    stride = rng.choice([1, 3])
    case = planes, valid, corner, h, mask, rng.integers(stride, SIDE - stride, 2), stride
    np.testing.assert_allclose(fast_scores(*case), slow_scores(*case), atol=1e-5)


@pytest.mark.parametrize("bright", [np.s_[:, :12], np.s_[:, 19, 20]], ids=["above", "centre"])
def test_a_faint_window_beside_something_bright_keeps_its_digits(fast_scores, bright):
    rng, mask = np.random.default_rng(0), np.ones((6, 7), bool)
    h = unit_filter(rng.normal(size=(1, 6, 7)), mask)
    planes = rng.normal(0, 1, (1, 50, 50)).astype("f4")
    planes[bright] += 300
    case = planes, ALL_VALID, (7, 7), h, mask, (16, 3), 1
    np.testing.assert_allclose(fast_scores(*case), slow_scores(*case), atol=2e-4)


@pytest.mark.parametrize("count", [1, 9, 2000])
def test_coarse_scores_take_their_sectors_gain_and_skip_what_is_not_allowed(count):
    """The longest run comes back to positions that are remembered, and to ones that are not."""
    rng, bounds = np.random.default_rng(0), np.array([0, 5, 21])
    filters, planes = rng.normal(size=(21, 2, 3, 4)), rng.normal(size=(2, 29, 41)).astype("f4")
    gains, allowed = rng.random((2, 27, 38), "f4"), rng.random(21) < 0.8
    positions = np.r_[27 * 38 - 1, rng.integers(27 * 38, size=count - 1)]
    weights = as_weights(filters.reshape(21, -1).T)
    found = coarse_scores(planes, gains, weights, bounds, allowed, positions)
    windows = np.lib.stride_tricks.sliding_window_view(planes, (3, 4), (1, 2))
    plain = np.einsum("crxij,fcij->rxf", windows, filters).reshape(-1, 21)[positions]
    unscaled = window_scores(planes, (27, 38), positions, weights)
    np.testing.assert_allclose(unscaled[:, :21], plain, atol=1e-5)
    expected = plain * gains.reshape(2, -1).T[positions].repeat(np.diff(bounds), axis=1) * allowed
    np.testing.assert_allclose(found, np.pad(expected, ((0, 0), (0, 11))), atol=1e-5)


@numba.njit
def coarse_scores(planes, gains, filters, bounds, allowed, positions):
    scorer = new_scorer(planes, gains, filters, bounds, allowed)
    out = np.empty((len(positions), scorer.scores.shape[1]), np.float32)
    for start in range(0, len(positions), MOST_AT_ONCE):
        score(scorer, positions[start : start + MOST_AT_ONCE])
        for n in range(start, min(start + MOST_AT_ONCE, len(positions))):
            for k in range(out.shape[1]):
                out[n, k] = scorer.scores.flat[scores_at(scorer, positions[n]) + k]
    return out
