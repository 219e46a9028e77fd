import cv2
import numpy as np
import pytest

from streamdet import Detector
from streamdet.processing.processor import FrameProcessor
from streamdet.processing.settings import SearchSettings
from streamdet.processing.suspect import fingerprint, is_flat
from streamdet.wire.frames import BadFrame, Frame
from tests.scenes import COLS, ROWS, scene

FRAME = scene([("alpha", 20, 30), ("beta", 100, 70)])


def process(bank, pixels, **settings):
    return FrameProcessor(SearchSettings({"shapes": bank}, **settings)).process(
        Frame("s", 0, pixels)
    )


def test_a_region_reports_in_the_whole_frames_pixels(bank):
    (found,) = process(bank, FRAME, roi=[80, 50, 500, 500]).detections
    assert (found.label, found.bank) == ("beta", "shapes")
    assert (found.x, found.y) == pytest.approx((100 + (COLS - 1) / 2, 70 + (ROWS - 1) / 2), abs=1)


def test_the_limit_keeps_the_best_and_says_so(bank):
    whole, cut = process(bank, FRAME, max_detections=2), process(bank, FRAME, max_detections=1)
    assert (len(whole.detections), whole.truncated) == (2, False)
    assert (cut.detections, cut.truncated) == (whole.detections[:1], True)


def test_what_is_masked_does_not_use_up_the_limit(bank):
    best, second = process(bank, FRAME).detections
    mask = np.ones(FRAME.shape, bool)
    mask[round(best.y), round(best.x)] = False
    findings = process(bank, FRAME, mask=mask, max_detections=1)
    assert (findings.detections, findings.truncated) == ([second], False)
    assert [hit.label for hit in process(bank, FRAME, mask=mask, best=1).detections] == [
        second.label
    ]


@pytest.mark.parametrize("settings", [{"mask": np.ones((160, 120), bool)}, {"roi": [160, 0, 9, 9]}])
def test_a_frame_that_the_settings_do_not_fit_is_refused(bank, settings):
    with pytest.raises(BadFrame, match="160×120") as caught:
        process(bank, FRAME, **settings)
    assert caught.value.reason == "misfit"


def test_colour_order_applies_to_arrays_and_not_to_picture_files(bank):
    bgr = np.dstack([FRAME, FRAME // 2, 255 - FRAME])
    settings = SearchSettings({"shapes": bank}, colour="rgb")
    rgba = np.dstack([bgr[..., ::-1], FRAME])
    for payload in (bgr[..., ::-1], rgba, cv2.imencode(".png", bgr)[1].tobytes()):
        np.testing.assert_array_equal(settings.pixels(Frame("s", 0, payload)), bgr)


def test_dead_pixels_are_left_out(bank):
    pixels = FRAME.astype(np.uint16)
    pixels[::13, ::17] = 65535
    found = process(bank, pixels.astype(">u2"), invalid_value=65535).detections
    assert sorted(hit.label for hit in found) == ["alpha", "beta"]
    direct = Detector(bank).detect(pixels, invalid_value=65535)
    assert [hit.confidence for hit in found] == [hit.confidence for hit in direct]


def test_flat_frames():
    capped = np.random.default_rng(0).integers(0, 4, (50, 70), np.uint16)
    assert is_flat(capped)
    capped[3, 5] = 65535
    assert is_flat(capped, invalid_value=65535)
    assert not is_flat(capped)
    assert is_flat(np.full((50, 70, 3), (255, 0, 0), np.uint8))
    assert is_flat(np.full((50, 70), np.nan))
    assert not is_flat(FRAME / 1e6)


def test_a_speck_that_moves_over_black_is_not_a_repeat():
    marks = set()
    for col in range(200):
        pixels = np.zeros((120, 200), np.uint8)
        pixels[50, col] = 9
        marks |= {fingerprint(pixels), fingerprint(pixels.copy())}
    assert len(marks) == 200


def test_a_region_with_no_threshold_keeps_the_cap_on_candidates(bank, monkeypatch):
    counts, detect = [], Detector.detect

    def counting(*arguments, **options):
        counts.append(len(found := detect(*arguments, **options)))
        return found

    monkeypatch.setattr(Detector, "detect", counting)
    findings = process(bank, FRAME, roi=[0, 0, 150, 110], min_confidence=0, max_detections=3)
    assert (len(findings.detections), findings.truncated) == (3, True)
    assert counts[0] <= 6
