"""Each test plants an answer in made-up pictures, and expects training to recover it."""

import dataclasses

import cv2
import numpy as np
import pytest

from streamdet import Detector, InputError, train
from streamdet.filters import FILTER_NAMES
from streamdet.labels import Box, Example
from streamdet.training.progress import Progress
from tests import scenes
from tests.scenes import COLS, QUICK, ROWS, centres, paste, pattern, places, scene

OBJECTS = [("alpha", 11, 70), ("beta", 97, 22)]


def picture(label, zoom=1):
    return cv2.resize(120 + 30 * pattern(label), None, fx=zoom, fy=zoom, interpolation=2)


def template(pixels, label="part", alpha=None):
    return [Example(label, pixels, (Box(label, 0, 0, *pixels.shape[1::-1]),), alpha)]


def ground(seed=0, shape=(200, 260)):
    return scene(shape=shape, seed=seed).astype(float)


def planted(poses, seed):
    """An example with each (label, pixels, x, y, angle, scale) pasted in and labelled."""
    frame, boxes = ground(seed), []
    for label, pixels, x, y, angle, scale in poses:
        paste(frame, pixels, x, y, angle, scale)
        width, height = pixels.shape[1] * scale, pixels.shape[0] * scale
        boxes.append(
            Box(label, x - (width - 1) / 2, y - (height - 1) / 2, width, height, angle=angle)
        )
    return Example(str(seed), frame + ground(seed + 500) / 2 - 60, tuple(boxes))


def turn_between(a, b):
    return abs((a - b + 180) % 360 - 180)


def test_the_same_input_gives_the_same_bank():
    assert train(scenes.examples()).to_bytes() == train(scenes.examples()).to_bytes()


def test_the_bank_records_its_choices_and_their_accuracy(bank):
    (report,) = bank.report["groups"]
    assert report["held_out"] and report["recall"] == 1
    assert {trial["features"] for trial in report["tried"]} >= {"intensity", "log", "gradient"}
    assert report["choices"]["features"] == "intensity"  # the cheapest of equals
    assert bank.frame_shape == (120, 160)


@pytest.mark.parametrize("name", FILTER_NAMES)
def test_every_filter_of_the_paper_makes_a_working_bank(name):
    bank = train(scenes.examples(), **QUICK | {"filter": name, "delta": 0.2})
    assert bank.report["groups"][0]["choices"]["filter"] == name
    assert places(Detector(bank).detect(scene(OBJECTS))) == centres(OBJECTS)


def test_loosely_drawn_boxes_are_aligned():
    rng = np.random.default_rng(0)

    def loosen(box):
        return dataclasses.replace(
            box, left=box.left + rng.integers(-2, 3), top=box.top + rng.integers(-1, 2)
        )

    examples = [
        dataclasses.replace(e, boxes=tuple(map(loosen, e.boxes))) for e in scenes.examples()
    ]
    assert min(d.score for d in Detector(train(examples, **QUICK)).detect(scene(OBJECTS))) > 0.92


def test_unlike_views_of_one_class_get_partitions_of_their_own():
    examples = [
        dataclasses.replace(e, boxes=tuple(dataclasses.replace(b, label="one") for b in e.boxes))
        for e in scenes.examples()
    ]
    pins = {name: value for name, value in QUICK.items() if name != "partitions"}
    found = Detector(train(examples, **pins)).detect(scene(OBJECTS))
    assert len(found) == 2 and min(d.score for d in found) > 0.9


def test_aspect_is_interpolated_between_the_views():
    def view(aspect, seed):
        turn = np.radians(aspect)
        pixels = 120 + 30 * (np.cos(turn) * pattern("front") + np.sin(turn) * pattern("side"))
        example = planted([("thing", pixels, 99.5, 80.5, 0, 1)], seed)
        return dataclasses.replace(
            example, boxes=(dataclasses.replace(example.boxes[0], aspect=aspect),)
        )

    detector = Detector(
        train([view(a, a) for a in range(0, 360, 20)], **QUICK | {"partitions": 18})
    )
    for aspect in (7, 130, 251, 352):
        (found,) = detector.detect(view(aspect, 1000).pixels)
        assert turn_between(found.aspect, aspect) < 4


@pytest.mark.parametrize("features", ["intensity", "gradient"])
def test_one_template_is_found_at_any_angle_and_scale(features):
    part = picture("part", 2)
    bank = train(template(part), rotations=(0, 360), scales=(0.8, 1.25), features=features)
    slack = 0.08 if features == "gradient" else 0.03  # its cells are four pixels wide
    for angle, scale in [(0, 1), (37, 0.86), (181, 1.2), (298, 1.05)]:
        (found,) = Detector(bank).detect(paste(ground(), part, 120.3, 90.8, angle, scale))
        assert (found.x, found.y) == pytest.approx((120.3, 90.8), abs=1)
        assert turn_between(found.angle, angle) < 2 and 0 <= found.angle < 360
        assert (found.scale, found.width / part.shape[1]) == pytest.approx(
            (scale, scale), rel=slack
        )
        assert found.correntropy is None


@pytest.mark.parametrize("label", ["alpha", "theta"])
def test_one_sharp_example_is_found_wherever_it_falls_on_the_screens_grid(label):
    detector = Detector(train(scenes.examples((label,), 1), **QUICK))
    for seed, (right, down) in enumerate(np.ndindex(8, 8)):
        assert len(detector.detect(scenes.scene([(label, 48 + right, 48 + down)], seed=seed))) == 1


def test_long_parts_lying_side_by_side_at_a_slant_are_each_found():
    rod = cv2.resize(picture("rod"), (90, 16), interpolation=2)
    frame = ground()
    frame[:, :100] += 150  # a strong edge in the corner of the rods' upright windows
    for i in range(3):
        paste(frame, rod, 145 + 14 * i, 85 + 14 * i, 45)
    found = Detector(train(template(rod), rotations=(0, 360))).detect(frame)
    assert sorted(round(d.x) for d in found) == [145, 159, 173]


def test_the_angles_and_sizes_in_the_labels_are_searched_by_default():
    part = picture("part", 1.5)
    poses = [(-30 + 12 * (i * 5 % 6), 0.8 + 0.04 * i) for i in range(12)]
    examples = [planted([("part", part, 120, 90, a % 360, s)], i) for i, (a, s) in enumerate(poses)]
    bank = train(examples, **QUICK)
    assert bank.report["groups"][0]["rotations"] == (-30, 30)
    (found,) = Detector(bank).detect(planted([("part", part, 70, 110, 341, 1.15)], 99).pixels)
    assert turn_between(found.angle, 341) < 2 and found.correntropy > 0.5
    assert found.width == pytest.approx(1.15 * part.shape[1], rel=0.04)
    assert Detector(bank).detect(planted([("part", part, 70, 110, 120, 1)], 99).pixels) == []


def test_a_templates_transparent_part_is_ignored():
    part = picture("ring", 2)
    y, x = np.indices(part.shape)
    radius = np.hypot((x - 31.5) / 32, (y - 23.5) / 24)
    alpha = ((radius < 1) & (radius > 0.4)).astype("f4")
    bank = train(template(np.where(alpha, part, 0), alpha=alpha))
    busy = cv2.GaussianBlur(ground(), (0, 0), 3) * 60 - 59 * 120
    (found,) = Detector(bank).detect(paste(busy, part, 131.5, 93.5, alpha=alpha))
    assert (found.x, found.y) == pytest.approx((131.5, 93.5), abs=0.3) and found.score > 0.99


def test_objects_that_overlap_are_each_found():
    part = picture("part", 2)
    frame = paste(paste(ground(), part, 100.5, 90.5), part, 136.5, 106.5)
    found = Detector(train(template(part))).detect(frame)
    assert np.allclose(sorted((d.x, d.y) for d in found), [(100.5, 90.5), (136.5, 106.5)], atol=0.5)


def test_classes_of_different_sizes_share_a_bank():
    def example(i):
        small = ("small", picture("small", 0.75), 30.5 + i, 40.5, 0, 1)
        return planted([small, ("large", picture("large", 3), 160.5, 100.5 + i, 0, 1)], i)

    bank = train(map(example, range(8)), **QUICK)
    assert len(bank.groups) == 2
    found = sorted(Detector(bank).detect(example(20).pixels), key=lambda d: d.label)
    assert [(d.label, d.width, d.height) for d in found] == [("large", 96, 72), ("small", 24, 18)]


def test_colour_is_chosen_when_nothing_else_tells_the_classes_apart():
    tints = {"red": (1, 0.866, 1.262), "green": (1, 1.134, 0.738)}  # of one brightness

    def example(i):
        frame, boxes = np.dstack([ground(i + k) for k in (0, 100, 200)]), []
        for k, (label, tint) in enumerate(tints.items()):
            frame[50:74, 40 + 90 * k : 72 + 90 * k] += 30 * pattern("a")[..., None] + 200 * (
                np.array(tint) - 1
            )
            boxes.append(Box(label, 40 + 90 * k, 50, COLS, ROWS))
        return Example(str(i), frame, tuple(boxes))

    bank = train(map(example, range(8)), **{k: v for k, v in QUICK.items() if k != "features"})
    assert places(Detector(bank).detect(example(50).pixels)) == [
        ("green", 145.5, 61.5),
        ("red", 55.5, 61.5),
    ]


def test_a_labelled_look_alike_is_rejected():
    alike = 120 + 30 * (0.85 * pattern("alpha") + 0.53 * pattern("other"))

    def example(i):
        return planted(
            [("alpha", picture("alpha"), 60.5, 50.5, 0, 1), ("decoy", alike, 180.5, 120.5, 0, 1)], i
        )

    bank = train(map(example, range(12)), targets=["alpha"], **QUICK)
    assert bank.labels == ("alpha",)
    for i in range(50, 55):
        assert places(Detector(bank).detect(example(i).pixels)) == [("alpha", 60.5, 50.5)]


def test_an_unlabelled_target_is_shown_and_does_no_harm(bank):
    class Keep(Progress):
        def suspect(self, suspect):
            shown.append((suspect.name, round(suspect.x, 0), round(suspect.y, 0)))

    shown, examples = [], list(scenes.examples())
    examples[3] = dataclasses.replace(examples[3], boxes=examples[3].boxes[:1])
    trained = train(examples, progress=Keep(), **QUICK)
    assert shown == [("3.png", pytest.approx(73.5, abs=0.6), pytest.approx(53.5, abs=0.6))]
    assert places(Detector(trained).detect(scene(OBJECTS))) == centres(OBJECTS)


@pytest.mark.parametrize("rate", [0.1, 1.0])
def test_the_false_alarm_rate_holds_on_new_clutter(rate):
    def rough(seed):
        smooth = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(200, 260)), (0, 0), 2)
        return smooth / smooth.std()

    def example(i):
        frame = rough(i)
        frame[60 : 60 + ROWS, 80 : 80 + COLS] += 0.8 * pattern("alpha")
        return Example(str(i), frame, (Box("alpha", 80, 60, COLS, ROWS),))

    bank = train(map(example, range(60)), false_alarms=rate, **QUICK)
    detector = Detector(bank)
    measured = np.mean([len(detector.detect(rough(seed))) for seed in range(1000, 1200)])
    assert rate / 8 < measured < rate


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_few_examples_give_a_sensible_threshold(count):
    detector = Detector(train(scenes.examples(count=count), **{"features": "intensity"}))
    assert places(detector.detect(scene([*OBJECTS, ("unknown", 60, 50)]))) == centres(OBJECTS)


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        (template(np.full((30, 40), 9, "u1")), {}, "part: .* one flat grey level"),
        ([Example("a.png", scene())], {}, "no object"),
        ([Example("a.png", scene(), (Box("a", 900, 0, 9, 9),))], {}, "a.png: .* outside"),
        (template(scene()), {"targets": ["Part"]}, r"\['Part'\] are not among the labels: part"),
        (template(scene()), {"false_alarms": 0}, "above 0"),
        (template(scene()), {"rotations": (90, 0)}, "rotations"),
        (template(scene()), {"scales": (0, 2)}, "scales"),
        (template(scene()), {"features": "hog"}, "features = 'hog'.*gradient"),
        (template(scene()), {"filter": "best"}, "choose from mach"),
        (template(scene()), {"windw": 1}, "windw"),
        (template(scene()), {"cell": 100}, "power of two"),
        (template(scene()), {"cell": 128}, "over a third of the box"),
    ],
)
def test_bad_input_is_named(examples, options, message):
    with pytest.raises(InputError, match=message):
        train(examples, **options)
