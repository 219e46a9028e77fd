"""Each fast routine of a template's search against a slow, obvious one."""

import numba
import numpy as np
import pytest
from scipy import ndimage, signal

from streamdet.detection.paired import PairedCorrelator
from streamdet.features.direction import Direction
from streamdet.kernels import blocks
from streamdet.verifiers.template import Stage


def smooth(shape, seed=0, sigma=1.5):
    noise = np.random.default_rng(seed).normal(size=shape)
    return ndimage.gaussian_filter(noise, [sigma, sigma, 0][: len(shape)]).astype(np.float32)


@pytest.mark.parametrize(("cell", "taps"), [(1, [0, 1, 6, 1, 0, 0]), (4, [1, 4, 9, 9, 4, 1])])
def test_directions(cell, taps):
    features, image = Direction(cell=cell, faint=0.01), smooth((23, 38))
    detail = image - ndimage.gaussian_filter(image.astype(float), 1.5, mode="nearest", radius=3)
    scharr = np.outer([3, 10, 3], [-1, 0, 1]) / 32
    gradient = signal.correlate2d(detail, scharr, "valid")
    gradient = gradient + 1j * signal.correlate2d(detail, scharr.T, "valid")
    unit = np.pad(gradient / np.hypot(abs(gradient), 0.01), (3, 4))
    window, pool = np.outer(taps, taps) / sum(taps) ** 2, features.pool
    planes = np.array(
        [
            signal.correlate2d(plane, window, "valid")[::pool, ::pool][: 23 // pool, : 38 // pool]
            for plane in (unit.real, unit.imag, 0.7 * (unit**2).real, 0.7 * (unit**2).imag)
        ]
    )
    energy = ndimage.correlate((planes**2).sum(0), np.outer([1, 2, 1], [1, 2, 1]), mode="mirror")
    expected = planes / np.sqrt(energy / 16 + 0.2**2)
    np.testing.assert_allclose(features.planes(image), expected, atol=1e-4)


def test_directions_turn_with_the_picture():
    features, image = Direction(cell=4), smooth((24, 36))
    turned = np.rot90(features.planes(np.ascontiguousarray(np.rot90(image))), -1, (1, 2))
    upright = np.tensordot(features.turning(np.array([90.0]))[0], turned, 1)
    np.testing.assert_allclose(upright, features.planes(image), atol=1e-4)


@pytest.mark.parametrize("shape", [(9, 12), (27, 58), (61, 30), (150, 260)])
@pytest.mark.parametrize(("count", "rank"), [(1, None), (7, None), (70, None), (10, 5)])
def test_paired_correlation(shape, count, rank):
    rng = np.random.default_rng(0)
    planes = rng.standard_normal((3, *shape), np.float32)
    filters = rng.normal(size=(count, 3, 11, 14))
    if rank:
        filters = np.tensordot(rng.normal(size=(count, rank)), filters[:rank], 1)
    padded = np.pad(planes, ((0, 0), (4, 4), (6, 6)))
    each = [signal.correlate(padded, h, "valid")[0] for h in filters]
    scores = PairedCorrelator(filters.astype(np.float32), rank, (4, 6)).best_scores(planes)
    np.testing.assert_allclose(scores, np.max(each, axis=0).clip(0), atol=1e-3)


def test_planes_too_small_for_a_filter_have_no_scores():
    correlator = PairedCorrelator(np.ones((2, 1, 11, 14), np.float32), None, (4, 6))
    assert correlator.best_scores(np.ones((1, 2, 30), np.float32)) is None


@numba.njit
def look_and_step(view, mix, laid_out, facts, z, m, seen, system):
    blocks.correlate(view, mix, laid_out, z, m, seen)
    blocks.solve(facts, seen, 1e-6, (0.0, 0.0), (0.0, 0.0), system)


def stage_of(picture, tilt):
    """Blocks at random places of a picture, whose pixel (50, 40) is the origin."""
    rng = np.random.default_rng(1)
    rows, cols = rng.integers((15, 15), (60, 80), (21, 2)).T[..., None] + np.divmod(
        np.arange(32)[None], 6
    )
    arrays = {
        "points": np.stack([cols - 50, rows - 40], axis=1),
        "values": picture[rows, cols],
        "slopes": np.stack([slope[rows, cols] for slope in np.gradient(picture)[::-1]], axis=1),
        "curves": ndimage.laplace(picture)[rows, cols],
        "weights": np.ones(21),
        "colours": np.zeros((21, 3)),
    }
    return Stage(spacing=1, tilt=tilt, **{k: v.astype(np.float32) for k, v in arrays.items()})


def run(stage, frame, z, m, present=None):
    laid_out, facts, _, _ = stage.laid_out()
    seen, system = np.zeros(len(facts), blocks.SEEN), np.zeros((4, 5))
    present = np.empty((0, 0, 1), np.float32) if present is None else present
    view = blocks.View(np.atleast_3d(frame), present, 1.0)
    look_and_step(view, (0.2, 0.5, 0.3), laid_out, facts, z, m, seen, system)
    return seen, system[:, 4]


@pytest.mark.parametrize("tilt", [1, 0.5])
@pytest.mark.parametrize("shape", [(70, 110), (70, 110, 3)])
def test_block_correlations(shape, tilt):
    stage, frame, z, m = stage_of(smooth((80, 100)), tilt), smooth(shape, 5), 60.3 + 44.6j, 1 + 0.4j
    present = np.ones((70, 110, 1), np.float32)
    present[:30, :50] = 0
    seen, _ = run(stage, frame + 3, z, m, present)
    plane = frame @ (0.2, 0.5, 0.3) if frame.ndim == 3 else frame
    checked = absent = 0
    for points, values, match in zip(stage.points, stage.values, seen["match"], strict=True):
        at = z + m * (points[0] + 1j * points[1])
        known = ndimage.map_coordinates(present[..., 0], [at.imag, at.real], order=1).mean()
        if known < 0.5:
            assert np.isnan(match)
            absent += 1
        elif known > 0.999:
            pair = np.array([ndimage.map_coordinates(plane, [at.imag, at.real], order=1), values]).T
            pair -= pair.mean(axis=0)
            flat = points.T - points.mean(axis=1)
            pair -= (1 - tilt) * flat @ np.linalg.lstsq(flat, pair)[0]
            assert match == pytest.approx(np.corrcoef(pair.T)[0, 1], abs=1e-3)
            checked += 1
    assert checked > 8 and absent > 2


def test_one_step_undoes_a_small_motion():
    picture = smooth((80, 100), sigma=2.5)
    stage = stage_of(picture, 1)
    _, _, centre, radius = stage.laid_out()
    shift, swell = 0.1 - 0.06j, 0.05 + 0.08j
    m = 1 + swell / radius
    _, step = run(stage, 2 * picture + 1, 50 + 40j + shift + centre * (1 - m), m)
    np.testing.assert_allclose(step, [0.1, -0.06, 0.05, 0.08], atol=0.02)
