import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamdet import Detection
from streamdet.drawing.close_ups import CloseUp
from streamdet.drawing.colours import label_colours
from streamdet.drawing.lettering import lettering
from streamdet.drawing.outlines import corners
from streamdet.drawing.pictures import draw_detections, to_display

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


def test_each_label_has_a_colour_of_its_own_in_every_frame():
    labels = [f"class {i}" for i in range(60)]
    assert len(set(label_colours(labels).values())) == 60
    frame = np.zeros((100, 100), np.uint8)
    lines = np.array(
        [
            draw_detections(frame, [Detection(label, 50, 50, 40, 40, 0.9, 0.5)], labels)[50, 30]
            for label in labels[:12]
        ],
        float,
    )
    apart = np.linalg.norm(lines[:, None] - lines, axis=2) + 999 * np.eye(12)
    assert apart.min() > 60


def test_a_caption_hides_no_neighbour():
    grid = [Detection("a", x, y, 60, 40, 0.9, 0.5) for x in (40, 105) for y in (40, 85, 130)]
    picture = draw_detections(np.zeros((160, 200), np.uint8), grid[::-1])
    alone = draw_detections(np.zeros((160, 200), np.uint8), grid[:1])
    assert not picture[42:58, 13:68].any() and picture[66:78, 13:50].any()
    assert_array_equal(picture[:40, :70], alone[:40, :70])


@pytest.mark.parametrize(("x", "size"), [(150, 6), (150, 700), (3, 20)])
def test_a_close_up_has_its_subject_in_the_middle_at_any_size(x, size):
    frame = np.zeros((900, 2000), np.uint16)
    frame[400 - size // 2 : 400 + size // 2, max(x - size // 2, 0) : x + size // 2] = 900
    subject = Detection("a", x - 0.5, 399.5, size, size, 0.9, 0.5)
    view = CloseUp(frame, subject, 96, 2)
    assert_allclose(view.corners(subject)[[0, 2]], [(23.5, 23.5), (71.5, 71.5)])
    rows, cols = np.nonzero(view.picture[..., 0] > 128)
    assert_allclose([rows.min(), rows.max(), cols.max()], [24, 71, 71], atol=1)


@pytest.mark.parametrize("x", [-100, 400])
def test_a_close_up_past_the_border_is_black(x):
    subject = Detection("a", x, x, 20, 10, 0.9, 0.5, angle=45)
    assert not CloseUp(np.full((120, 160), 200, np.uint8), subject, 96, 2).picture.any()
