import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamdet import InputError
from streamdet.filters import CorrentropyMace, FastGaussTransform, correntropy
from streamdet.filters.toeplitz import ToeplitzInverse
from tests.filters import dense


def chips(n, shape=(6, 9), seed=0):
    return np.random.default_rng(seed).random((n, *shape)) ** 2


def test_the_lags_and_their_inverse_match_the_dense_matrix():
    x = chips(4)
    matrix = dense.correntropy_matrix(x, 0.1)
    lags = correntropy.correntropy_lags(x.reshape(4, -1), 0.1)
    assert_allclose(lags, matrix[0], atol=1e-7)
    assert_allclose(ToeplitzInverse(matrix[0])(matrix), np.eye(54), atol=1e-12)


@pytest.mark.parametrize("sigma", [0.02, 0.1, 0.5, 3])
def test_outputs_equal_the_double_sum_even_beyond_the_training_range(sigma):
    x = chips(5)
    z = np.concatenate([x, chips(3, seed=1), 4 * chips(3, seed=2) - 1.5, 1e9 * x[:1]])
    outputs = CorrentropyMace.fit(x, sigma=sigma).score(z)
    assert_allclose(outputs, dense.correntropy_outputs(x, z, sigma), atol=1e-5)
    assert_allclose(outputs[:5], 1, atol=1e-5)


@pytest.mark.parametrize(("dtype", "gain", "offset"), [(np.uint8, 255, 0), (np.int16, 900, -30000)])
def test_units_do_not_matter(dtype, gain, offset):
    x = (chips(8) * gain + offset).astype(dtype)
    outputs = CorrentropyMace.fit(x[:5], sigma=0.1 * gain).score(x[5:])
    unit = (x - float(offset)) / gain
    assert_allclose(outputs, dense.correntropy_outputs(unit[:5], unit[5:], 0.1), atol=1e-6)


def test_chips_can_be_constrained_to_zero():
    x, z, c = chips(4), chips(3, seed=1), np.array([1, 1, 0, 0])
    model = CorrentropyMace.fit(x, 0.2, constraints=c)
    assert_allclose(model.score(x), c, atol=1e-6)
    assert_allclose(model.score(z), dense.correntropy_outputs(x, z, 0.2, c), atol=1e-6)


def test_the_fast_gauss_transform_converges_on_the_double_sum():
    x, z = chips(4), chips(3, seed=1)
    exact = dense.correntropy_outputs(x, z, 0.2)
    models = [
        CorrentropyMace.fit(x, 0.2, expansion=FastGaussTransform(0.2, x, order, 4))
        for order in (2, 6, 14)
    ]
    errors = [np.abs(model.score(z) - exact).max() for model in models]
    assert errors[0] > 10 * errors[1] > 100 * errors[2]
    assert errors[2] < 1e-6


@pytest.mark.parametrize("fgt", [False, True])
def test_the_sliding_output_equals_the_chip_by_chip_output(fgt):
    x, frame = chips(4), 1.5 * chips(1, (23, 31), seed=1)[0]
    frame[11:17, 4:13] = x[2]
    model = CorrentropyMace.fit(x, 0.1, expansion=FastGaussTransform(0.1, x, 8, 6) if fgt else None)
    plane = model.slide(frame)
    windows = np.lib.stride_tricks.sliding_window_view(frame, (6, 9))
    assert_allclose(plane, model.score(windows), atol=1e-6)
    assert np.unravel_index(plane.argmax(), plane.shape) == (11, 4)


def test_working_through_the_terms_in_blocks_changes_nothing(monkeypatch):
    x, frame = chips(4), chips(1, (10, 12), seed=1)[0]
    whole = CorrentropyMace.fit(x, 0.1).slide(frame)
    monkeypatch.setattr(correntropy, "_FEATURE_VALUES", 3 * x.size)
    assert_allclose(CorrentropyMace.fit(x, 0.1).slide(frame), whole, atol=1e-9)


def test_duplicate_single_and_flat_chips_train():
    x, z = chips(3), chips(2, seed=1)
    repeated = CorrentropyMace.fit(x[[0, 1, 2, 0]], 0.1)
    assert_allclose(repeated.score(x), 1, atol=1e-6)
    for one in (x[:1], np.full_like(x[:1], 0.5)):
        outputs = CorrentropyMace.fit(one, 0.1).score(z)
        assert_allclose(outputs, dense.correntropy_outputs(one, z, 0.1), atol=1e-5)


def test_large_chips_train_without_a_square_matrix():
    x = chips(3, (128, 128))
    tracemalloc.start()
    model = CorrentropyMace.fit(x, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (128 * 128) ** 2 * 8 / 20
    assert_allclose(model.score(x), 1, atol=1e-5)


def test_mistakes_are_named():
    x = chips(2)
    model = CorrentropyMace.fit(x, 0.1)
    for call, message in [
        (lambda: CorrentropyMace.fit(x[0], 0.1), "shaped"),
        (lambda: CorrentropyMace.fit(x * 255, 0.1), "own units"),
        (lambda: CorrentropyMace.fit(x * np.nan, 0.1), "NaN"),
        (lambda: CorrentropyMace.fit(x, 0.1, constraints=[1]), "one for each chip"),
        (lambda: CorrentropyMace.fit(x, 0.1, expansion=FastGaussTransform(0.2, x)), "sigma is 0.2"),
        (lambda: model.score(x.swapaxes(1, 2)), "like the training chips"),
        (lambda: model.score(x * np.inf), "infinite"),
        (lambda: model.score(x * np.nan), "NaN"),
        (lambda: model.slide(x[0, :3]), "at least"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
