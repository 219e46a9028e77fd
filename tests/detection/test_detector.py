"""The detector as a user calls it, and the wrong answers that template matching is known for."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdet import Detector, InputError, train
from streamdet.detection.detector import STAGES
from tests import scenes
from tests.scenes import COLS, ROWS, centres, places, scene

OBJECTS = [("alpha", 11, 70), ("beta", 97, 22)]


@pytest.fixture(
    scope="module", params=["intensity", "root", "log", "contrast", "gradient", "colour"]
)
def any_detector(request):
    pins = {"features": request.param, "cell": 2 if request.param == "gradient" else 1}
    return Detector(train(scenes.examples(), **scenes.QUICK | pins))


@pytest.fixture(scope="module")
def detector(bank):
    return Detector(bank)


def assert_finds(detector, frame, objects=OBJECTS, within=0.7):
    found = sorted(detector.detect(frame), key=lambda d: d.label)
    assert [d.label for d in found] == [label for label, *_ in objects]
    for d, (_, x, y) in zip(found, centres(objects), strict=True):
        assert (d.x, d.y) == pytest.approx((x, y), abs=within)
    return found


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.astype("u2") * 257,
        lambda f: (30000 + (f - 120.0) / 5).round().astype("u2"),
        lambda f: f.astype(">u2") + 9000,
        lambda f: f.astype("i2") - 20000,
        lambda f: f.astype("u4") + 4_000_000_000,
        lambda f: f.astype("i8") * 1000 - 2**50,
        lambda f: f.astype("f4") * 1e-30,
        lambda f: f.astype("f4") * 1e30,
        lambda f: f.astype("f2"),
        lambda f: f * 1e-3 + 1e9,
        lambda f: np.dstack([f] * 3),
        lambda f: np.dstack([f, f, f, np.full_like(f, 255)]),
        lambda f: np.dstack([f] * 3).astype("f8"),
        lambda f: f[..., None],
        np.asfortranarray,
        lambda f: f.repeat(2, axis=1)[:, ::2],
        lambda f: np.frombuffer(f.tobytes(), "u1").reshape(f.shape),
    ],
)
def test_gain_offset_type_and_layout_change_nothing(any_detector, convert):
    frame = scene(OBJECTS)
    expected = [d.score for d in assert_finds(any_detector, frame)]
    found = assert_finds(any_detector, convert(frame))
    assert [d.score for d in found] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("value", [0, 255, 0.1, np.nan, np.inf])
def test_a_flat_frame_holds_nothing(any_detector, value):
    assert any_detector.detect(np.full((90, 130), value), best=3) == []


@pytest.mark.parametrize("value", [0, 255])
def test_a_black_or_saturated_region_gives_no_score(any_detector, value):
    frame = scene(OBJECTS, shape=(240, 300))
    frame[110:, 60:] = value
    assert_finds(any_detector, frame)
    for peak in any_detector.detect(frame, best=40)[2:]:
        assert 0 < peak.score < 0.7 and 0 <= peak.confidence < any_detector.bank.threshold
        assert not (peak.x > 60 + COLS and peak.y > 110 + ROWS)


def test_a_faint_target_on_a_pedestal_beside_a_black_border(detector):
    frame = (30000 + (scene(OBJECTS, shape=(200, 260)) - 120.0) / 5).round().astype("u2")
    frame[140:] = 0
    assert_finds(detector, frame)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_bad_pixels_cost_only_themselves(any_detector, bad):
    frame = scene(OBJECTS).astype("f4")
    frame[0, 0] = frame[80, 25] = frame[30, 110] = frame[:, 60] = frame[110] = bad
    assert_finds(any_detector, frame)


def test_one_wild_pixel_hides_no_target_elsewhere(any_detector):
    frame = scene(OBJECTS).astype("f4")
    frame[60, 70] = 3e38
    assert_finds(any_detector, frame)


def test_marked_dead_pixels_are_left_out(detector):
    frame = scene(OBJECTS).astype("u2")
    frame[np.random.default_rng(0).random(frame.shape) < 0.03] = 65535
    assert places(detector.detect(frame, invalid_value=65535)) == centres(OBJECTS)
    assert places(detector.detect(np.ma.masked_equal(frame, 65535))) == centres(OBJECTS)


def test_nothing_is_reported_in_noise(any_detector):
    assert sum(len(any_detector.detect(scene(seed=seed))) for seed in range(30)) == 0


def test_a_target_does_not_wrap_round_the_border(any_detector):
    frame = np.roll(scene([("alpha", 0, 0)], shape=(128, 128)), (-ROWS // 2, -COLS // 2), (0, 1))
    assert any_detector.detect(frame) == []


@pytest.mark.parametrize(("left", "top"), [(-8, 40), (60, -6), (136, 50), (70, 102), (-4, -3)])
def test_a_target_partly_past_the_border_is_found(detector, left, top):
    frame = scene([("beta", left + 20, top + 20)], shape=(160, 200))[20:-20, 20:-20]
    assert_finds(detector, frame, [("beta", left, top)])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(rows=st.integers(0, 40), cols=st.integers(0, 50))
def test_frames_smaller_than_the_filter_are_searched_safely(any_detector, rows, cols):
    frame = scene(shape=(rows, cols))
    assert any_detector.detect(frame) == []
    assert all(np.isfinite(d.confidence) for d in any_detector.detect(frame, best=2))


def test_a_frame_that_is_just_the_target(detector):
    assert_finds(detector, scene([("alpha", 0, 0)], shape=(ROWS, COLS)), [("alpha", 0, 0)])


def test_position_is_finer_than_a_pixel(detector):
    for x, y in [(50.0, 60.25), (50.3, 59.9), (49.75, 60.6)]:
        frame = scenes.paste(scene().astype(float), 120 + 30 * scenes.pattern("alpha"), x, y)
        (found,) = detector.detect(frame)
        assert (found.x, found.y) == pytest.approx((x, y), abs=0.15)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_of_many_targets_in_a_large_frame_is_found_once(bank, threads):
    """The grid's steps put targets on every kind of seam between tiles and between regions."""
    grid = [(x, y) for x in range(3, 2150, 47) for y in range(2, 1650, 37)]
    objects = [(scenes.LABELS[i % 2], x, y) for i, (x, y) in enumerate(grid)]
    found = Detector(bank, threads=threads).detect(scene(objects, shape=(1700, 2200)))
    assert places(found) == centres(objects)


def test_concurrent_callers_get_their_own_answers(detector):
    frames = [scene([("alpha", 3 * i, 2 * i)], seed=i) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, frames)) == list(map(detector.detect, frames))


def test_best_limit_and_min_confidence(detector):
    frame = scene(OBJECTS)
    found, best = detector.detect(frame), detector.detect(frame, best=6)
    assert len(best) == 6 and places(best[:2]) == places(found)
    assert [d.x for d in best[:2]] == pytest.approx([d.x for d in found], abs=1e-3)
    confidences = [d.confidence for d in best]
    assert confidences == sorted(set(confidences), reverse=True)
    assert detector.detect(frame, limit=1) == found[:1]
    assert detector.detect(frame, min_confidence=found[0].confidence) == found[:1]
    assert detector.detect(frame, min_confidence=1) == []
    assert len(detector.detect(frame, min_confidence=0, limit=9)) == 9


def test_a_lower_threshold_reaches_below_the_screens_floor(detector):
    frame = scene().astype(float)
    frame[40 : 40 + ROWS, 50 : 50 + COLS] += 4 * scenes.pattern("alpha")
    (faint,) = detector.detect(frame, best=1)
    assert faint.score < detector.bank.groups[0].decision.min_score
    assert detector.detect(frame, min_confidence=0.95 * faint.confidence)[0].x == pytest.approx(
        faint.x
    )


def test_detections_are_plain_values_and_timings_cover_each_stage(detector):
    timings = {}
    found = detector.detect(scene(OBJECTS), timings=timings)
    values = dataclasses.asdict(found[0])
    assert {type(value) for value in values.values()} == {str, float, type(None)}
    assert json.loads(json.dumps(values)) == values
    assert tuple(timings) == STAGES and min(timings.values()) > 0


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (np.zeros(9), {}, r"not \(9,\)"),
        (np.zeros((3, 40, 50)), {}, "channels"),
        (np.zeros((40, 50), complex), {}, "real numbers"),
        (None, {}, "real numbers"),
        (np.zeros((40, 50)), {"best": 0}, "best"),
        (np.zeros((40, 50)), {"min_confidence": 50}, "from 0 to 1"),
    ],
)
def test_bad_input_is_named(detector, frame, options, message):
    with pytest.raises(InputError, match=message):
        detector.detect(frame, **options)


@pytest.mark.parametrize("fill", [1e9, 9.97e36, -3e38])
def test_a_no_data_fill_value_blinds_nothing(any_detector, fill):
    frame = scene(OBJECTS).astype("f4")
    frame[108:] = fill
    assert_finds(any_detector, frame)


def test_the_work_grows_with_what_is_found_and_a_limit_says_so(bank):
    def found(frame, **search):
        groups = tuple(g.but(search=g.search.but(first_peaks=4, **search)) for g in bank.groups)
        return Detector(dataclasses.replace(bank, groups=groups)).detect(frame)

    objects = [("alpha", 4 + 40 * i, 4 + 30 * j) for j in range(10) for i in range(10)]
    tray = scene(objects, (310, 410))
    whole, cut_short = found(tray), found(tray, most_peaks=50)
    assert (len(whole), whole.truncated) == (100, False)
    assert (len(cut_short), cut_short.truncated) == (50, True)
    assert len(found(tray, peaks_per_find=0)) == 4 and found(tray, peaks_per_find=0).truncated
