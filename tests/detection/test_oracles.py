"""Each fast routine against a slow, obvious one."""

import cv2
import numpy as np
import pytest

from streamdet import Detector, train
from streamdet.detection.correlator import Correlator
from streamdet.detection.suppress import suppress
from streamdet.features.intensity import Intensity
from streamdet.features.pyramid import Pyramid
from streamdet.filters import correntropy_bank as verifier
from streamdet.filters.correntropy_bank import HIGHEST, LOWEST
from streamdet.kernels.boxes import overlap
from streamdet.kernels.norms import mask_corners, reduce_planes, window_gains
from streamdet.peaks import PEAK
from streamdet.verifiers.correntropy import Correntropy, Solutions
from streamdet.verifiers.protocol import Windows
from tests import scenes


def slow_score(h, window, present=True):
    """Normalised correlation over the cells that have data, with one mean for all channels."""
    present = np.broadcast_to(present, window.shape)
    values = window[present].astype(float) - window[present].astype(float).mean()
    return h[present] @ values / np.linalg.norm(values)


def slow_plane(filters, planes):
    rows, cols = filters.shape[2:]
    down, across = planes.shape[1] - rows + 1, planes.shape[2] - cols + 1
    return np.array(
        [
            [
                max(slow_score(h, planes[:, r : r + rows, c : c + cols]) for h in filters)
                for c in range(across)
            ]
            for r in range(down)
        ]
    )


def fast_plane(filters, planes, rank=None, floor=0.0):
    bounds, corners = mask_corners(np.ones((len(filters), *filters.shape[2:])))
    coarse, totals = reduce_planes(planes, 1, 0, 0)
    gains = window_gains(totals, corners, *filters.shape[2:], len(planes))
    return Correlator(filters, rank, bounds).best_scores(coarse, gains, floor)[:-1, :-1]


def unit_filters(values):
    values = values - values.mean(axis=(1, 2, 3), keepdims=True)
    return (values / np.sqrt(np.square(values).sum(axis=(1, 2, 3), keepdims=True))).astype("f4")


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("shape", [(9, 12), (31, 70), (83, 61)])
def test_exhaustive_scores_match_the_spatial_sum_across_tiles(shape, channels):
    rng = np.random.default_rng(0)
    filters = unit_filters(rng.normal(size=(3, channels, 9, 12)))
    planes = rng.normal(50, 1, (channels, *shape)).astype("f4")
    expected = slow_plane(filters, planes).clip(0)
    np.testing.assert_allclose(fast_plane(filters, planes), expected, atol=2e-5)


@pytest.mark.parametrize("floor", [0.0, 0.15])
def test_a_basis_that_spans_the_filters_loses_nothing_above_the_floor(floor):
    rng = np.random.default_rng(1)
    basis = unit_filters(rng.normal(size=(4, 1, 8, 11)))
    filters = unit_filters(np.tensordot(rng.normal(0.5, 1, (21, 4)), basis, 1))
    planes = rng.normal(size=(1, 45, 60)).astype("f4")
    expected, found = slow_plane(filters, planes), fast_plane(filters, planes, 4, floor)
    above = expected > floor + 1e-4
    assert above.sum() > 100
    np.testing.assert_allclose(found[above], expected[above], atol=2e-5)
    assert (found[~above] <= floor + 2e-4).all()


def test_window_gains_follow_any_mask():
    rng = np.random.default_rng(2)
    mask = rng.random((5, 7)) < 0.6
    planes = rng.normal(3, 1, (2, 24, 32)).astype("f4")
    totals = reduce_planes(planes, 2, 0, 0)[1]
    gains = window_gains(totals, mask_corners(mask[None] * 1.0)[1], 5, 7, 8)
    values = planes[:, 6:16, 10:24][:, np.kron(mask, np.ones((2, 2))) > 0]
    assert gains[0, 3, 5] == pytest.approx(1 / np.linalg.norm(values - values.mean()), rel=1e-5)


@pytest.mark.parametrize("turns", range(4))
def test_the_screen_scores_a_window_past_the_edge_much_as_the_exact_search_does(turns):
    """A bright last row must not stand for all that lies beyond it."""
    rng, pad = np.random.default_rng(5), 4
    h = unit_filters(rng.normal(size=(1, 1, 12, 12)))
    planes = rng.normal(5, 0.05, (1, 40, 40)).astype("f4")
    planes[0, :8, 14:26] += h[0, 0, pad:]
    planes[0, 0] += 0.2
    present = np.arange(12)[:, None] >= pad
    expected = slow_score(h[0], np.pad(planes, ((0, 0), (pad, 0), (0, 0)))[:, :12, 14:26], present)

    h, planes = (np.rot90(a, turns, (-2, -1)).copy() for a in (h, planes))
    bounds, corners = mask_corners(np.ones((1, 12, 12)))
    coarse, totals = reduce_planes(planes, 1, pad, pad)
    gains = window_gains(totals, corners, 12, 12, 1)
    found = Correlator(h, None, bounds).best_scores(coarse, gains, 0).max()
    assert found == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("exhaustive", [False, True])
@pytest.mark.parametrize("left", [40, -6])
@pytest.mark.slow
def test_reported_scores_are_exact_with_and_without_missing_pixels(exhaustive, left):
    bank = train(scenes.examples(), **scenes.QUICK)
    whole = scenes.scene([("beta", left + 20, 50)], shape=(120, 180)).astype(float)
    whole[:, :20] = whole[55, left + 30] = np.nan
    (found,) = Detector(bank, exhaustive=exhaustive).detect(whole[:, 20:])
    window = whole[None, 50 : 50 + scenes.ROWS, left + 20 : left + 20 + scenes.COLS]
    expected = slow_score(bank.groups[0].filters[1], window, np.isfinite(window))
    assert found.score == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("tolerance", "error"), [(1e-9, 1e-4), (None, 0.02)])
def test_the_verifier_matches_the_direct_double_sum(monkeypatch, tolerance, error):
    """With many terms it is exact. With the default few, it is near."""
    if tolerance:
        monkeypatch.setattr(verifier, "_KERNEL_TOLERANCE", tolerance)
    rng, (rows, cols), sigma = np.random.default_rng(3), (6, 9), 1.4
    raw = rng.normal(size=(rows, cols)) + 0.7 * rng.normal(size=(8, 1, rows, cols))
    raw[4:7] = rng.normal(size=(3, 1, rows, cols))
    windows = (raw - raw.mean((1, 2, 3), keepdims=True)) / raw.std((1, 2, 3), keepdims=True)
    chips, present = windows[:7].astype("f4"), np.ones((7, rows, cols), bool)
    wanted = np.array([1.0, 1, 1, 1, 0, 0, 0])
    design = verifier.ConstrainedDesign(chips, present, sigma, 3.0)
    h = design.solve(chips, present, wanted)

    column = np.fft.irfft2(design.spectrum, (rows, cols))
    v = [np.roll(column, (r, c), (0, 1)).ravel() for r in range(rows) for c in range(cols)]
    w = np.linalg.inv(v)
    step = (HIGHEST - LOWEST) / (verifier.GREY_LEVELS - 1)
    *x, z = np.round((windows.reshape(8, -1).clip(LOWEST, HIGHEST) - LOWEST) / step) * step

    def kappa(a, b):
        return np.exp(-np.square(np.subtract.outer(a, b)) / (2 * sigma**2))

    def double_sum(a, b):
        every = np.ravel(x)  # the kernel is centred on the training pixels
        centred = kappa(a, b) - kappa(a, every).mean(1)[:, None] - kappa(every, b).mean(0)
        return (w * (centred + kappa(every, every).mean())).sum()

    k_xx = np.array([[double_sum(a, b) for b in x] for a in x])
    k_xx += verifier.RIDGE * k_xx.diagonal().mean() * np.eye(7)
    expected = [double_sum(z, b) for b in x] @ np.linalg.solve(k_xx, wanted)

    peaks = np.zeros(1, PEAK)
    peaks["row"], peaks["col"] = (rows - 1) / 2, (cols - 1) / 2
    planes = (5 * raw[7] + 9).astype("f4")
    group = Windows(Intensity(cell=1), (1.0,), (0.0,), present[:1], ("a",))
    score = Correntropy.fit(Solutions(design, [h])).scorer(group)
    (output,) = score(Pyramid(planes[0]), peaks, np.arange(1))
    assert expected > 0.3
    assert output == pytest.approx(expected, abs=error)


@pytest.mark.parametrize(("cols", "kept"), [(100, 1), (300, 2)])
def test_boxes_overlap_by_what_is_inside_the_frame(cols, kept):
    """A side lobe that hangs over the edge shows nothing but part of the object."""
    peaks = np.zeros(2, PEAK)
    peaks["x"], peaks["y"], peaks["logit"] = (50, 90), 50, (5, 1)
    peaks["width"], peaks["height"], peaks["overlap"] = 100, 100, 0.5
    assert suppress(peaks, (100, cols))["x"].tolist() == [50, 90][:kept]


def test_overlap_of_turned_boxes_matches_opencv():
    rng = np.random.default_rng(4)
    for _ in range(200):
        a, b = (tuple(rng.uniform((0, 0, 10, 10, 0), (30, 30, 60, 60, 360))) for _ in range(2))
        corners = cv2.rotatedRectangleIntersection(*[(r[:2], r[2:4], -r[4]) for r in (a, b)])[1]
        shared = 0 if corners is None else cv2.contourArea(cv2.convexHull(corners))
        expected = shared / (a[2] * a[3] + b[2] * b[3] - shared)
        assert overlap(a, b) == pytest.approx(expected, abs=0.05)
