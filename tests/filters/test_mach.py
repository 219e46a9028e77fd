import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamdet import InputError
from streamdet.filters import FILTER_NAMES, ClassStatistics, design
from tests.filters import dense


def chips(n, shape=(5, 6), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=shape) + 0.7 * rng.normal(size=(n, *shape))
    if len(shape) == 3:  # channels that are shifted copies of each other have complex cross terms
        x[:, -1] += np.roll(x[:, 0], 1, axis=-1)
    return x


def peaks(h, x):
    return (h * x).reshape(len(x), -1).sum(axis=1)


@pytest.mark.parametrize("delta", [0, 0.3])
@pytest.mark.parametrize("shape", [(5, 6), (4, 7), (1, 4, 5), (3, 4, 5)])
@pytest.mark.parametrize("name", FILTER_NAMES)
def test_each_filter_optimises_its_own_criterion(name, shape, delta):
    x, y = chips(6, shape), chips(5, shape, seed=1)
    asm, ace_x, ace_y = dense.energy(x - x.mean(axis=0)), dense.energy(x), dense.energy(y)
    matrix = {
        "mach": asm + ace_y,
        "mach-tradeoff": asm + 0.2 * ace_y,
        "umse-sdf": asm,
        "mse-sdf": asm,
        "umace": ace_x,
        "mace": ace_x,
        "gmach": dense.covariance(x) + ace_y,
    }[name]
    matrix = matrix + delta * matrix.diagonal().mean() * np.eye(len(matrix))
    # Maximising a Rayleigh quotient is minimising its denominator at a fixed mean peak.
    held = x if name in ("mace", "mse-sdf") else x.mean(axis=0)[None]
    h = design(name, ClassStatistics(x), ClassStatistics(y), gamma=0.2, delta=delta)
    assert_allclose(h, dense.least_quadratic(matrix, held), atol=1e-10)


def test_the_tradeoff_runs_from_the_unconstrained_mse_sdf_to_umace():
    true = ClassStatistics(chips(6))
    for gamma, name in [(0, "umse-sdf"), (1, "mach"), (1e10, "umace")]:
        assert_allclose(design("mach-tradeoff", true, gamma=gamma), design(name, true), atol=1e-9)


def test_one_chip_makes_mace_umace_and_gmach_the_inverse_filter():
    x = chips(1)
    for name in ("mace", "umace", "gmach", "mach"):
        plane = dense.shifts(x[0]) @ design(name, ClassStatistics(x)).ravel()
        assert_allclose(plane, np.eye(30)[0], atol=1e-9)


def test_gmach_tends_to_equal_peaks_as_the_false_class_fades():
    x = chips(6)
    h = design("gmach", ClassStatistics(x), ClassStatistics(1e-4 * x))
    assert_allclose(h, design("mace", ClassStatistics(x)), atol=1e-6)


@pytest.mark.parametrize("name", ["mach", "umse-sdf", "umace", "gmach"])
def test_much_white_noise_gives_the_mean_template(name):
    true = ClassStatistics(chips(6))
    assert_allclose(design(name, true, delta=1e9), true.mean / (true.mean**2).sum(), atol=1e-8)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("delta", [0, 1])
def test_with_no_variation_the_mse_forms_are_the_matched_filter(copies, delta):
    x = chips(1).astype(np.float32)
    for name in ("umse-sdf", "mse-sdf"):
        h = design(name, ClassStatistics(x.repeat(copies, axis=0)), delta=delta)
        assert_allclose(h, x[0] / (x**2).sum(), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(16, 20), (6, 16, 20)])
@pytest.mark.parametrize("name", FILTER_NAMES)
def test_duplicate_zero_mean_chips_keep_their_type_and_peaks(name, shape, dtype):
    x = chips(3, shape)[[0, 1, 2, 0, 0]]
    x = (x - x.mean(axis=(-2, -1), keepdims=True)).astype(dtype)
    h = design(name, ClassStatistics(x), gamma=np.float64(2), delta=np.float64(0))
    assert h.dtype == dtype
    found = peaks(h, x)
    assert_allclose(found if name in ("mace", "mse-sdf") else found.mean(), 1, atol=1e-3)


@pytest.mark.parametrize("name", FILTER_NAMES)
def test_blank_chips_give_a_blank_filter(name):
    assert not design(name, ClassStatistics(np.zeros((2, 4, 5), np.uint8))).any()


def test_gmach_holds_no_square_matrix():
    x = chips(8, (128, 128))
    tracemalloc.start()
    design("gmach", ClassStatistics(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * x.nbytes


def test_mistakes_are_named():
    true = ClassStatistics(chips(2))
    with pytest.raises(InputError, match="choose from mach"):
        design("match", true)
    with pytest.raises(InputError, match="one shape"):
        design("mach", true, ClassStatistics(chips(2, (6, 5))))
    with pytest.raises(InputError, match="not negative"):
        design("mach", true, delta=-1)
    with pytest.raises(InputError, match="shaped"):
        ClassStatistics(np.ones((4, 5)))
    with pytest.raises(InputError, match="NaN"):
        ClassStatistics(np.full((1, 4, 5), np.nan))
