import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamdet import InputError
from streamdet.filters import (
    AmplitudeNormalised,
    ClassStatistics,
    correlate,
    design,
    measure,
    phase_only,
)
from tests.filters import dense
from tests.filters.test_mach import chips


@pytest.mark.parametrize("shape", [(5, 6), (2, 4, 7)])
def test_measures_equal_the_dense_quadratic_forms(shape):
    x = chips(6, shape)
    h = np.random.default_rng(3).normal(size=shape)
    found, v = measure(h, ClassStatistics(x)), h.ravel()
    assert found.ace == pytest.approx(v @ dense.energy(x) @ v)
    assert found.asm == pytest.approx(v @ dense.energy(x - x.mean(axis=0)) @ v)
    assert found.peak_variance == pytest.approx(v @ dense.covariance(x) @ v)
    assert found.mean_peak == pytest.approx((h * x.mean(axis=0)).sum())


def test_dropping_the_constraints_lowers_the_criterion():
    true = ClassStatistics(chips(6))
    found = {n: measure(design(n, true), true) for n in ("mace", "umace", "mse-sdf", "umse-sdf")}
    assert found["umace"].ace < found["mace"].ace < found["mse-sdf"].ace
    assert found["umse-sdf"].asm < found["mse-sdf"].asm < found["mace"].asm
    assert found["mace"].peak_variance < 1e-20 < found["umace"].peak_variance


@pytest.mark.parametrize("name", ["mach", "mace", "umace", "gmach"])
def test_each_normalised_filter_optimises_its_own_criterion(name):
    x = chips(6, (5, 8))
    phases = np.fft.ifft2(np.exp(1j * np.angle(np.fft.fft2(x))), norm="ortho").real
    assert_allclose(dense.energy(phases), np.eye(40), atol=1e-12)  # (38)
    matrix = 0.3 * np.eye(40)
    if name == "mach":
        matrix += dense.energy(phases - phases.mean(axis=0))
    if name == "gmach":
        matrix += dense.covariance(phases)
    held = phases if name == "mace" else phases.mean(axis=0)[None]
    h = AmplitudeNormalised.fit(x, name, delta=0.3).filter
    assert_allclose(h, dense.least_quadratic(matrix, held), atol=1e-10)


def test_a_normalised_filter_finds_its_object_whatever_the_gain():
    x = chips(6, (16, 20))
    frame = 0.3 * np.random.default_rng(1).normal(size=(50, 70))
    frame[9:25, 41:61] += x[0]
    model = AmplitudeNormalised.fit(x)
    plane = model.correlate(frame)
    assert np.unravel_index(plane.argmax(), plane.shape) == (9, 41)
    assert_allclose(model.correlate(500 * frame), plane, atol=1e-12)


def test_frequencies_that_an_image_lacks_stay_empty():
    flat = phase_only(np.full((6, 10), 7.3))
    assert_allclose(flat, 1 / np.sqrt(60))
    assert not phase_only(np.zeros((6, 10))).any()


def test_a_filter_must_fit_its_image():
    for h, image in [((5, 6), (4, 9)), ((2, 5, 6), (3, 9, 9)), ((2, 5, 6), (9, 9))]:
        with pytest.raises(InputError, match="does not fit"):
            correlate(np.ones(h), np.ones(image))
