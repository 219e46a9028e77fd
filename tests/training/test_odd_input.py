"""Training input that is unusual but fair."""

import cv2
import numpy as np
import pytest

from streamdet import Bank, Detector, train
from streamdet.labels import Box, Example
from tests.offline.commands import run
from tests.scenes import COLS, QUICK, ROWS, paste, scene
from tests.training.test_training import ground, picture, template


@pytest.mark.parametrize("labelled", [1, 5])
def test_a_tray_of_parts_with_few_labelled(labelled):
    objects = [("alpha", 4 + 40 * i, 4 + 30 * j) for j in range(10) for i in range(10)]
    boxes = tuple(Box(*planted, COLS, ROWS) for planted in objects[:labelled])
    bank = train([Example("tray", scene(objects, (310, 410)), boxes)], **QUICK)
    assert len(Detector(bank).detect(scene(objects, (310, 410), seed=1))) == 100


def test_targets_no_different_from_the_clutter_give_a_bank_that_says_it_is_useless(tmp_path):
    rows = ["image,label,left,top,width,height"]
    for i in range(60):
        cv2.imwrite(str(tmp_path / f"{i}.png"), scene(seed=i))
        rows.append(f"{i}.png,a,{10 + i},40,{COLS},{ROWS}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    done = run("train", tmp_path / "labels.csv", "-o", tmp_path / "a.npz", "--no-network")
    assert done.returncode == 1 and "finds next to nothing" in done.stderr
    assert "'a' is weak" in done.stdout and Bank.load(tmp_path / "a.npz").labels == ("a",)


def test_two_templates_that_differ_only_in_colour():
    discs = {
        label: cv2.circle(np.full((30, 30, 3), 90, "u1"), (15, 15), 10, colour, -1)
        for label, colour in (("red", (40, 40, 220)), ("blue", (220, 40, 40)))
    }
    detector = Detector(train([e for label, disc in discs.items() for e in template(disc, label)]))
    for label, disc in discs.items():
        frame = paste(np.full((80, 100, 3), 90.0), disc, 40.5, 30.5)
        assert [d.label for d in detector.detect(frame)] == [label]


@pytest.mark.parametrize("size", [(7, 5), (131, 101), (900, 700), (700, 10)])
def test_a_box_of_any_size_is_found_within_half_a_cell(size):
    width, height = size
    part = cv2.resize(picture("part"), size, interpolation=cv2.INTER_CUBIC)
    x, y = 32 + (width - 1) / 2, 48 + (height - 1) / 2
    frame = paste(np.full((height + 100, width + 100), 120.0), part, x, y)
    bank = train([Example("a", frame, (Box("part", 32, 48, width, height),))])
    found = Detector(bank).detect(frame)[0]
    assert (found.x, found.y) == pytest.approx((x, y), abs=0.45 * bank.groups[0].features.cell)


def test_poses_at_the_ends_of_the_range_are_found():
    part = picture("part", 2)
    detector = Detector(train(template(part), rotations=(-3, 3), scales=(0.8, 1.25)))
    for angle, scale in ((2.8, 0.8), (357.2, 1.25)):
        (found,) = detector.detect(paste(ground(), part, 120, 90, angle, scale))
        assert (found.angle, found.scale) == pytest.approx((angle, scale), abs=0.25)
        assert found.scale == pytest.approx(scale, rel=1e-3)
