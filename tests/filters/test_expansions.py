import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamdet import InputError
from streamdet.filters import EigenExpansion, FastGaussTransform
from tests.filters import dense

LEVELS = np.random.default_rng(0).permutation(np.linspace(0, 1, 997))


def worst_error(expansion, levels=LEVELS):
    exact = dense.gauss(levels[:, None], levels, expansion.sigma)
    return np.abs(expansion.phi(levels) @ expansion.psi(levels).T - exact).max()


@pytest.mark.parametrize("sigma", [0.01, 0.1, 0.4, 5])
@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-9])
def test_the_eigen_expansion_meets_its_tolerance_with_no_term_to_spare(sigma, tolerance):
    expansion = EigenExpansion(sigma, tolerance=tolerance)
    assert worst_error(expansion) <= 1.05 * tolerance
    if expansion.terms > 1:
        assert worst_error(EigenExpansion(sigma, terms=expansion.terms - 1)) > 0.95 * tolerance


def test_the_eigen_expansion_works_in_any_units():
    expansion = EigenExpansion(400, 30000, 34000)
    assert expansion.terms == EigenExpansion(0.1).terms
    assert worst_error(expansion, 30000 + 4000 * LEVELS) < 1e-6


def test_the_fast_gauss_transform_converges_in_order_and_in_clusters():
    by_order = [worst_error(FastGaussTransform(0.2, LEVELS, p, 4)) for p in (2, 6, 10, 20)]
    by_clusters = [worst_error(FastGaussTransform(0.2, LEVELS, 4, k)) for k in (2, 6, 20)]
    assert by_order == sorted(by_order, reverse=True) and by_order[-1] < 1e-9
    assert by_clusters == sorted(by_clusters, reverse=True) and by_clusters[-1] < 1e-3


@pytest.mark.parametrize("clusters", [1, 3, 7])
def test_farthest_point_clusters_are_within_twice_the_best_radius(clusters):
    assert FastGaussTransform(0.2, LEVELS, 4, clusters).radius <= 2 * 0.5 / clusters


def test_few_distinct_sources_make_the_transform_exact():
    expansion = FastGaussTransform(0.2, np.array([0, 1, 1, 0]), order=2, clusters=5)
    assert expansion.terms == 4
    assert worst_error(expansion, np.array([0.0, 1.0])) < 1e-15


@pytest.mark.parametrize(
    "expansion", [EigenExpansion(0.3, terms=12), FastGaussTransform(0.3, LEVELS, 4, 3)]
)
def test_features_take_any_shape_and_any_slice_of_terms(expansion):
    values = LEVELS[:6].reshape(2, 3)
    for features in (expansion.phi, expansion.psi):
        assert features(values).shape == (2, 3, 12)
        assert_allclose(features(values, slice(3, 9)), features(values)[..., 3:9], atol=1e-12)
        assert_allclose(features(values[1, 2]), features(values)[1, 2], atol=1e-9)


def test_a_sigma_in_the_wrong_units_is_named():
    with pytest.raises(InputError, match=r"pixels' own units.*25\.5"):
        EigenExpansion(0.1, 0, 255)
    with pytest.raises(InputError, match="positive"):
        FastGaussTransform(0, LEVELS)
