import tracemalloc

import numpy as np
import pytest

from streamdet import Detector
from streamdet.features.exposure import ExposureLimits, measure_exposure, normalise
from tests.scenes import scene

OBJECTS = [("alpha", 11, 70), ("beta", 97, 22)]


def test_a_colour_pixel_is_missing_only_if_every_channel_is():
    frame = np.dstack([0 * scene(), scene(), scene(seed=1)])
    frame[5, 7] = 0
    image, _ = normalise(frame, measure_exposure(frame, 0), False, 0)
    assert np.argwhere(np.isnan(image)).tolist() == [[5, 7]]


@pytest.mark.parametrize("hot", [False, True])
def test_a_grey_frame_and_its_colour_copy_give_the_same(bank, hot):
    frame = scene(OBJECTS, shape=(300, 410))
    if hot:
        frame[:], frame[1, 1] = 3, 200
    copy = np.dstack([frame] * 3)
    assert measure_exposure(copy)[:2] == pytest.approx(measure_exposure(frame)[:2], rel=1e-12)
    assert Detector(bank).detect(copy) == Detector(bank).detect(frame)


def test_a_black_frame_with_one_hot_pixel_takes_little_memory():
    frame = np.zeros((2000, 2000), "u1")
    frame[1, 1] = 200
    tracemalloc.start()
    exposure = measure_exposure(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert exposure[:2] == pytest.approx((0, 200 / frame.size))
    assert peak < 4 * frame.nbytes


@pytest.mark.parametrize(
    ("dtype", "where", "value"),
    [
        ("u2", np.s_[0], 0),
        ("u2", np.s_[:, 0], 65535),
        ("u2", np.s_[:2], np.random.default_rng(0).integers(65535, size=(2, 410))),  # telemetry
        ("u2", np.s_[-12:], 0),
        ("u2", np.s_[:50, :50], 16383),
        ("f4", np.s_[100:160, 100:160], -9999),
        ("u1", np.s_[:, -50:], 0),
        ("u1", np.s_[:, np.r_[:90, -90:0]], 16),
        ("u1", np.s_[140], 0),
    ],
)
def test_bars_dead_lines_and_clipped_regions_leave_the_exposure_alone(dtype, where, value):
    pedestal = 150 if dtype == "u1" else 8000
    frame = np.random.default_rng(1).normal(pedestal, 10, (300, 410)).astype(dtype)
    plain, frame[where] = measure_exposure(frame), value
    assert measure_exposure(frame) == pytest.approx(plain, abs=2)


def test_a_flat_background_and_a_wide_sky_are_part_of_the_picture():
    parts = np.full((300, 410), 255, "u1")
    parts[100:140, 100:300] = np.random.default_rng(0).normal(50, 3, (40, 200))
    assert measure_exposure(parts).spread > 180
    horizon = np.random.default_rng(0).normal(150, 3, (300, 410)).astype("u1")
    horizon[:90] = 20
    assert measure_exposure(horizon).dark == 20


def test_a_fill_value_is_missing_wherever_it_lies_but_a_very_bright_object_is_not():
    frame = scene(shape=(300, 410)).astype("f4")
    frame[101, 101], frame[3, 5], frame[3, 6] = 9.97e36, -3e38, np.inf
    image, _ = normalise(frame, measure_exposure(frame), False)
    assert np.argwhere(np.isnan(image)).tolist() == [[3, 5], [3, 6], [101, 101]]
    frame = scene(shape=(300, 410)).astype("f4")
    frame[101, 101:103] = 1e12, 2e12
    image, missing = normalise(frame, measure_exposure(frame), False)
    assert not missing and image.max() == 1e6
    blank = np.zeros((1000, 1000), "i2")
    blank[101, 101:104] = 255
    assert not normalise(blank, measure_exposure(blank), False)[1]


@pytest.mark.parametrize("contrast", [-130, 130])
def test_limits_keep_the_contrast_of_a_frame_with_many_more_objects(contrast):
    def exposure(objects, gain=1):
        frame = np.random.default_rng(objects).normal(1000, 3, (300, 410))
        frame[100:140, 3 : 3 + 8 * objects] += contrast
        return measure_exposure(gain * frame)

    limits, (dark, spread, *_) = ExposureLimits.of(map(exposure, range(3))), exposure(1)
    assert limits.apply(exposure(1)) == pytest.approx(exposure(1))
    assert exposure(50).spread > 2 * spread
    assert limits.apply(exposure(50))[:2] == pytest.approx((dark, spread), abs=spread)
    assert limits.apply(exposure(50, 7)) == pytest.approx(7 * np.array(limits.apply(exposure(50))))
