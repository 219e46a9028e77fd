import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamdet import Detection
from streamdet.drawing.lettering import lettering
from streamdet.drawing.pictures import corners, draw_detections, to_display

RAMP = np.tile(np.linspace(0, 1, 300), (200, 1))


@pytest.mark.parametrize(
    "pixels",
    [
        (30000 + 200 * RAMP).astype(np.uint16),
        (60000 * RAMP - 30000).astype(np.int16),
        (1e-9 * RAMP).astype(np.float32),
        RAMP.astype(np.float16),
        1e12 + RAMP,
        RAMP[..., None],
        np.dstack([RAMP] * 4),
    ],
)
def test_any_depth_gets_full_contrast(pixels):
    picture = to_display(pixels)
    assert (picture.shape, picture.dtype) == ((200, 300, 3), np.uint8)
    assert_allclose(picture[..., 1], 255 * RAMP, atol=3)


def test_hot_and_missing_pixels_do_not_change_the_contrast():
    pixels = RAMP.copy()
    pixels[0, :3], pixels[1:40], pixels[40:80] = (1e30, np.inf, -np.inf), np.nan, -9999
    picture = to_display(pixels, invalid_value=-9999)
    assert_allclose(picture[80:, :, 0], 255 * RAMP[80:], atol=2)
    assert not picture[1:80].any()


def test_flat_empty_and_sparse_frames():
    assert (to_display(np.full((4, 5), 7.0)) == 128).all()
    assert not to_display(np.full((4, 5), np.nan)).any()
    star = np.zeros((400, 500), bool)
    star[101, 202] = True
    assert_array_equal(to_display(star)[..., 0], 255 * star)


def test_boxes_turn_counter_clockwise_and_the_frame_is_untouched():
    turned = Detection("a", 100, 80, 80, 20, 0.9, 0.5, angle=90)
    assert_allclose(corners(turned), [(90, 120), (90, 40), (110, 40), (110, 120)])
    frame = np.zeros((150, 200, 3), np.uint8)
    picture = draw_detections(frame, [turned])
    assert picture[100, 90].any() and not picture[70, 130].any()
    assert not frame.any()


def test_a_caption_fits_a_frame_of_any_size():
    beyond = Detection("a long label", -30, 500, 40, 20, 0.9, 0.5)
    assert draw_detections(np.zeros((5, 7), np.uint8), [beyond]).any()


def test_labels_in_any_script_look_different():
    labels = ["戦車", "汽车", "Танк", "Кран", "🚗", "🚕", "??", "a\nb", "a\0b", "\udc80"]
    assert len({lettering(label, 12).tobytes() for label in labels}) == len(labels)
