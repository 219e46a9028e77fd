"""Templates of odd kinds, odd frames, and what `train` says of them."""

import cv2
import numpy as np
import pytest
import skimage.data

from benchmarks.crops import Crop, posed
from streamdet import Bank, Detector, InputError, train
from streamdet.evaluation.description import describe
from streamdet.labels import Box, Example
from tests.scenes import paste

pytestmark = pytest.mark.slow

TURNING = {"rotations": (0, 360)}
CAMERA = skimage.data.camera()
HEAD = Crop(CAMERA, 200, 80, 110, 90)


def template(pixels, label="part"):
    return Example(label, pixels, (Box(label, 0, 0, *pixels.shape[1::-1]),))


def background(shape=(260, 340), level=220):
    return np.random.default_rng(0).normal(level, 2, shape)


def drawn(dark):
    """A dark shape on a light ground, from a function of x + iy."""
    y, x = (np.indices((400, 400)) - 199.5) / 4
    pixels = np.where(dark(x + 1j * y), np.float32(40), np.float32(220))
    return cv2.resize(pixels, (100, 100), interpolation=cv2.INTER_AREA)


def gear(z):
    teeth = abs(z) < 35 + 6 * np.sign(np.sin(12 * np.angle(z)))
    return teeth & (abs(z) > 11) & ~((abs(z.real - 8) < 8) & (abs(z.imag) < 3))


def turn_between(a, b):
    return abs((a - b + 180) % 360 - 180)


def warnings_of(bank):
    return " ".join(text for report in bank.report["groups"] for text in report["warnings"])


@pytest.fixture(scope="module")
def head():
    return HEAD.bank(**TURNING)


@pytest.mark.parametrize(
    ("dark", "options", "words"),
    [
        (lambda z: abs(z) < 40, TURNING, "cannot fix its angle"),
        (lambda z: z.real < 0, {}, "place along its edges, which all run at 90°"),
        (lambda z: (z.real < 0) & (z.imag < 0), {"scales": (0.9, 1.1)}, "cannot fix its scale"),
        (lambda z: (abs(z.real) < 35) & (abs(z.imag) < 20), TURNING, "when turned by 180°"),
    ],
)
def test_train_says_what_a_template_cannot_fix(dark, options, words):
    assert words in describe(train([template(drawn(dark))], **options))


def test_a_good_template_gets_no_warning_nor_a_disc_that_is_not_turned(head):
    assert warnings_of(head) == warnings_of(train([template(drawn(lambda z: abs(z) < 40))])) == ""


@pytest.mark.parametrize("dark", [gear, lambda z: (abs(z) < 40) & (abs(z - 38) > 6)])
def test_a_small_mark_settles_the_angle_of_a_nearly_symmetric_part(dark):
    detector = Detector(train([template(drawn(dark))], **TURNING))
    for angle in range(5, 360, 31):
        (found,) = detector.detect(paste(background(), drawn(dark), 170.3, 120.6, angle))
        assert turn_between(found.angle, angle) < 0.5


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.astype(np.uint16) * 13 + 30000,
        lambda frame: frame * 1e-9 + 1e-6,
        lambda frame: np.dstack([frame] * 3),
        lambda frame: np.where(np.random.default_rng(0).random(frame.shape) < 0.1, np.nan, frame),
        lambda frame: cv2.rectangle(frame.astype("f4"), (230, 100), (280, 130), np.nan, -1),
        lambda frame: frame[:, :275],
        lambda frame: frame[:145],
    ],
    ids=["16-bit", "faint", "colour", "dead pixels", "hole", "cut right", "cut below"],
)
def test_odd_frames(head, change):
    found = Detector(head).detect(change(CAMERA))
    assert len(found) == 1 and not found.truncated
    assert (found[0].x, found[0].y) == pytest.approx(HEAD.centre, abs=0.1)


@pytest.mark.parametrize("shape", [(1, 40), (2, 2), (3, 400), (20, 20), (300, 300)])
def test_noise_of_any_size_holds_nothing(head, shape):
    assert Detector(head).detect(np.random.default_rng(0).random(shape)) == []


def test_best_ranks_weak_peaks_too(head):
    scores = [found.score for found in Detector(head).detect(CAMERA, best=4)]
    assert len(scores) == 4 and scores[0] > 0.999 and max(scores[1:]) < 0.55


@pytest.mark.parametrize(("width", "height"), [(7, 5), (500, 8), (500, 480)])
def test_tiny_thin_and_large_templates_at_an_angle(width, height):
    crop = Crop(CAMERA, 253 - width // 2, max(152 - height // 2, 0), width, height)
    found = Detector(crop.bank(**TURNING)).detect(np.rot90(CAMERA))[0]
    assert (found.y, found.x) == pytest.approx((511 - crop.centre[0], crop.centre[1]), abs=0.1)
    assert turn_between(found.angle, 90) < 0.5


def test_a_tray_of_a_thousand_parts():
    part, rng = CAMERA[100:140, 230:270], np.random.default_rng(0)
    angles = rng.uniform(0, 360, (25, 40))
    tray = np.block(
        [[paste(background((60, 60), 120), part, 29.5, 29.5, a) for a in row] for row in angles]
    )
    found = Detector(train([template(part)], **TURNING)).detect(tray)
    assert len(found) == 1000
    assert max(turn_between(d.angle, angles[int(d.y // 60), int(d.x // 60)]) for d in found) < 0.5


def letters(text):
    pictures = [
        cv2.putText(np.full((48, 36), 220, np.uint8), letter, (3, 38), 0, 1.4, 30, 3, cv2.LINE_AA)
        for letter in text
    ]
    frame = background((120, 50 * len(text) + 40))
    for i, picture in enumerate(pictures):
        paste(frame, picture, 45.3 + 50 * i, 60.4)
    return list(map(template, pictures, text)), frame


def test_each_of_many_like_templates_gets_its_own_label():
    examples, frame = letters("0O38BEFPR")
    found = Detector(train(examples, rotations=(-10, 10))).detect(frame)
    assert "".join(d.label for d in sorted(found, key=lambda d: d.x)) == "0O38BEFPR"


def test_a_confuser_or_real_clutter_raises_the_threshold():
    examples, frame = letters("RPB")
    assert len(Detector(train(examples[:1])).detect(frame)) > 1
    for bank in (
        train(examples, targets=["R"]),
        train(examples[:1], clutter=[letters("PB" * 5)[1]]),
    ):
        assert [round(found.x) for found in Detector(bank).detect(frame)] == [45]


def test_a_region_to_ignore_is_not_clutter():
    examples, frame = letters("PB" * 5)
    crowd = Example("crowd", frame, ignored=(Box("P", 20, 20, 500, 80),))
    assert train([examples[0], crowd]).groups[0].decision == train(examples[:1]).groups[0].decision


def test_boxes_in_pictures_give_the_ranges_and_the_aspects():
    rng, examples = np.random.default_rng(0), []
    for angle, scale in ((20, 1), (50, 1.3), (35, 0.8)):
        frame, x, y = posed(HEAD, rng, angle, scale)
        width, height = HEAD.width * scale, HEAD.height * scale
        box = Box("head", x - (width - 1) / 2, y - (height - 1) / 2, width, height, 70, angle)
        examples.append(Example(str(angle), frame, (box,)))
    frame, x, y = posed(HEAD, rng, 41, 1.1)
    (found,) = Detector(train(examples)).detect(frame)
    assert (found.x, found.y, found.angle, found.width) == pytest.approx((x, y, 41, 121), abs=0.1)
    assert found.aspect == 70


def test_colour_tells_a_part_from_its_like_but_a_cast_or_a_grey_frame_does_not_lose_it():
    picture = np.ascontiguousarray(skimage.data.astronaut()[..., ::-1])
    crop = Crop(picture, 130, 280, 110, 110)
    detector = Detector(crop.bank())
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    for frame in (picture * (0.85, 1, 1.15), grey, np.dstack([grey] * 3)):
        (found,) = detector.detect(frame)
        assert (found.x, found.y) == pytest.approx(crop.centre, abs=0.1) and found.score > 0.95
    assert detector.detect(picture[..., ::-1]) == []


def test_reversed_contrast_is_found_only_if_asked_for(head):
    assert Detector(head).detect(255 - CAMERA) == []
    detector = Detector(HEAD.bank(polarity="any"))
    assert [len(detector.detect(frame)) for frame in (CAMERA, 255 - CAMERA)] == [1, 1]


def test_pins_are_kept_or_named():
    bank = HEAD.bank(cell=4, window=0.5, delta=1)
    assert bank.groups[0].features.cell == 4 and bank.groups[0].masks.shape[1:] == (11, 14)
    assert "do not apply to a template: delta" in warnings_of(bank)
    assert len(Detector(bank).detect(CAMERA)) == 1


def test_the_same_template_gives_the_same_bank_and_it_survives_its_file(head):
    assert HEAD.bank(**TURNING).to_bytes() == head.to_bytes()
    loaded = Bank.from_bytes(head.to_bytes())
    assert Detector(loaded).detect(CAMERA, best=3) == Detector(head).detect(CAMERA, best=3)


def test_arrays_that_the_kernels_would_overrun_are_refused(head):
    (group,) = head.groups
    (verifier,) = group.verifiers
    (model,) = verifier.models
    with pytest.raises(ValueError, match="values should hold"):
        model.stages[0].but(values=model.stages[0].values[:, :16])
    with pytest.raises(ValueError, match="telling blocks"):
        model.but(telling=(len(model.stages[-1].values),))
    with pytest.raises(ValueError, match="one template for each partition"):
        group.but(verifiers=(verifier.but(models=(model, model)),))


def test_a_mask_with_no_edge_in_it_is_named():
    pixels, alpha = np.full((40, 60), 50, np.uint8), np.ones((40, 60), np.float32)
    pixels[:, 30:], alpha[:, 5:55] = 200, 0
    with pytest.raises(InputError, match="no edge to match"):
        train([Example("part", pixels, (Box("part", 0, 0, 60, 40),), alpha)])
