import tracemalloc

import numpy as np
import pytest

from streamdet import Detector
from streamdet.features.exposure import measure_exposure, normalise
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
