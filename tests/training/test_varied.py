"""Training on whole frames of objects that differ."""

import dataclasses
import subprocess
import sys

import cv2
import numpy as np
import pytest

from streamdet import Detector, train
from streamdet.evaluation.description import describe
from streamdet.evaluation.run import evaluate
from streamdet.kernels.convolution import forward
from streamdet.labels import Box, Example
from streamdet.training.collect import collect
from streamdet.training.progress import Progress
from streamdet.training.recipe import Options
from streamdet.training.varied.filters import FilterFitter
from streamdet.training.varied.scenes import Scenes
from tests import scenes, varied

pytestmark = pytest.mark.slow
FILTERS = {"features": "channels", "network": False}


def summary_of(bank, examples):
    return evaluate(Detector(bank), examples).summary


@pytest.fixture(scope="module")
def learnt():
    class Keep(Progress):
        def step(self, doing, done):
            told.append(done)

    told = []
    with pytest.MonkeyPatch.context() as patch:
        varied.train_briefly(patch, 240)
        bank = train(varied.examples(24), progress=Keep())
    assert len(told) > 20 and told == sorted(told)
    return bank


def test_held_out_frames_choose_a_network_that_gives_each_box_its_own_size(learnt):
    tried = [row["recipe"] for row in learnt.report["recipes"]]
    assert learnt.report["recipe"] == tried[-1] == "varied, with a network"
    assert tried[0].startswith("rigid") and "varied" in tried
    summary = summary_of(learnt, varied.examples(30, 100))
    assert summary.recall > 0.9 and summary.false_alarms_per_frame < 0.2 and summary.ap50_95 > 0.6
    low, high = learnt.report["expected"]["all"]["interval"]
    assert low <= summary.recall <= high + 1e-9
    assert "held-out pictures that chose no setting" in describe(learnt)


def test_more_bright_things_than_training_had_hide_no_object(learnt):
    below = np.random.default_rng(0).normal(60, 8, (50, 600))
    below[10:42] += 1000 * (np.arange(600) % 14 < 9)
    frames = (np.vstack([np.tile(e.pixels, 3), below]) for e in varied.examples(10, 100))
    assert sum(d.y < 150 for found in map(Detector(learnt).detect, frames) for d in found) > 50


def test_peaks_as_strong_as_a_typical_target_are_shown_whatever_the_allowance(learnt):
    (group,) = learnt.groups
    gate = group.decision.gate.but(first=1, per_find=0)
    sparing = dataclasses.replace(
        learnt, groups=(group.but(decision=group.decision.but(gate=gate)),)
    )
    frame = np.hstack([example.pixels for example in varied.examples(10, 100)])
    assert 5 < len(Detector(sparing).detect(frame)) < len(Detector(learnt).detect(frame))


def test_detection_computes_what_training_did(learnt):
    from streamdet.training.varied import descent

    rng, view = np.random.default_rng(0), learnt.groups[0].verifiers[-1].view
    parameters, statistics = descent.new_state(view, 0)
    state = descent.State(
        [[a + rng.normal(0, 0.1, a.shape).astype("f4") for a in layer] for layer in parameters],
        [[a + rng.random(a.shape, "f4") for a in layer] for layer in statistics],
    )
    chips = rng.normal(size=(5, view.side, view.side, view.channels)).astype("f4")
    found = forward(descent.as_verifier([state], view).packed(), chips)[:, : view.outputs]
    np.testing.assert_allclose(found, descent.outputs_of(state, chips)[0], rtol=1e-3, atol=1e-3)


def test_detecting_with_a_network_imports_no_jax(learnt, tmp_path):
    learnt.save(tmp_path / "bank.npz")
    cv2.imwrite(str(tmp_path / "a.png"), varied.example(100).pixels)
    command = [sys.executable, "-X", "importtime", "-m", "streamdet", "detect", "bank.npz", "a.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert '"ring"' in done.stdout and "numba" in done.stderr and " jax" not in done.stderr


def test_the_same_input_gives_the_same_network(monkeypatch):
    varied.train_briefly(monkeypatch, 100)
    first, second = (train(varied.examples(9), features="channels") for _ in range(2))
    assert first.report["recipes"][-1]["recipe"].endswith("network")
    assert first.to_bytes() == second.to_bytes()


def test_without_a_network_and_with_other_labels_as_confusers():
    bank = train(varied.examples(24), targets=["ring"], network=False, false_alarms=0.3)
    assert [v.kind for group in bank.groups for v in group.verifiers] == ["correntropy"]
    summary = summary_of(bank, varied.examples(40, 100))
    assert summary.recall > 0.8 and summary.false_alarms_per_frame <= 0.3


def test_confusers_that_touch_the_targets_cost_no_recall():
    def example(i):
        objects = [("alpha", 20 + 3 * i, 40), ("beta", 20 + 3 * i + scenes.COLS, 40)]
        boxes = tuple(Box(*each, scenes.COLS, scenes.ROWS) for each in objects)
        return Example(str(i), scenes.scene(objects, seed=i), boxes)

    bank = train(map(example, range(12)), targets=["alpha"], **scenes.QUICK)
    assert summary_of(bank, map(example, range(12, 22))).recall == 1


def test_a_weak_class_is_named_and_the_bank_serves_the_others():
    def with_ghost(e):
        return dataclasses.replace(e, boxes=(*e.boxes, Box("ghost", 2, 2, 20, 20)))

    bank = train(map(with_ghost, varied.examples(18, labels=["blob"])), **FILTERS)
    (warning,) = bank.report["warnings"]
    assert warning.startswith("'ghost' is weak") and not bank.report["useless"]
    assert summary_of(bank, varied.examples(20, 100, labels=["blob"])).labels["blob"].recall > 0.8


def test_partly_labelled_pictures_still_train():
    examples = varied.examples(30, labels=["blob", "blob"])
    bank = train(
        [dataclasses.replace(e, boxes=e.boxes[: 1 + i % 2]) for i, e in enumerate(examples)],
        **FILTERS,
    )
    assert bank.report["balanced"] and "balances misses" in describe(bank)
    assert summary_of(bank, varied.examples(20, 100, labels=["blob", "blob"])).recall > 0.8


def test_look_alikes_in_clutter_frames_are_learnt_and_never_set_aside():
    class Keep(Progress):
        def suspect(self, suspect):
            shown.append(suspect)

    alike = 120 + 30 * (0.95 * scenes.pattern("alpha") + 0.31 * scenes.pattern("other"))
    clutter = [scenes.paste(scenes.scene(seed=i) * 1.0, alike, 50.5 + i, 60.5) for i in range(14)]
    shown, examples = [], scenes.examples(["alpha"])
    bank = train(examples, clutter=clutter[:9], progress=Keep(), **scenes.QUICK)
    assert not shown and not any(map(Detector(bank).detect, clutter[9:]))
    assert len(Detector(bank).detect(scenes.scene([("alpha", 11, 70)]))) == 1


def test_every_held_out_frame_counts_towards_the_rate():
    """Empty frames and crowded ones alike, however small the objects."""
    clutter = [varied.example(seed, labels=["ring"]).pixels for seed in range(200, 230)]
    bank = train(varied.examples(12, labels=["blob"] * 3), clutter=clutter, **FILTERS)
    assert bank.report["clutter_frames"] == 42


def test_point_targets_may_be_labelled_with_one_pixel():
    def example(seed):
        rng = np.random.default_rng(seed)
        frame, (x, y) = rng.normal(100, 3, (90, 120)), rng.integers(10, 80, 2).tolist()
        frame[y, x] += 60
        return Example(str(seed), frame, (Box("point", x, y, 1, 1),))

    detector = Detector(train(map(example, range(12)), network=False))
    for e in map(example, range(50, 60)):
        (found,) = detector.detect(e.pixels)
        assert (found.x, found.y) == pytest.approx((e.boxes[0].x, e.boxes[0].y), abs=0.5)


def symmetry_of(examples):
    labels = sorted({box.label for e in examples for box in e.boxes})
    return FilterFitter(Scenes(collect(examples).pictures, labels, None), Options()).symmetry


def test_symmetry_and_the_labels_offset_are_worked_out():
    def moved(e):
        boxes = tuple(dataclasses.replace(b, left=b.left + 1) for b in e.boxes)
        return dataclasses.replace(e, boxes=boxes)

    free = symmetry_of(list(map(moved, varied.examples(30))))
    assert free.mirror and free.flip and free.quarters
    assert free.offset == pytest.approx((1, 0), abs=0.3)
    fixed = symmetry_of(list(scenes.examples()))
    assert not (fixed.mirror or fixed.flip or fixed.quarters) and fixed.offset == (0, 0)


def test_a_network_gives_the_angle_of_turned_boxes(monkeypatch):
    def example(seed):
        rng = np.random.default_rng(seed)
        frame, angle, size = rng.normal(60, 8, (110, 130)), rng.uniform(0, 360), rng.uniform(30, 45)
        arrow = np.full((round(size / 3), round(size)), 140.0)
        arrow[:, -round(size / 4) :] = 230
        (x, y), (height, width) = rng.uniform(35, 75, 2), arrow.shape
        box = Box("arrow", x - (width - 1) / 2, y - (height - 1) / 2, width, height, angle=angle)
        return Example(str(seed), scenes.paste(frame, arrow, x, y, angle), (box,))

    varied.train_briefly(monkeypatch, 300)
    summary = summary_of(
        train(map(example, range(24)), features="channels"), map(example, range(50, 70))
    )
    assert summary.recall > 0.9 and summary.angle_error.percentile_90 < 12


def test_a_rare_class_survives_when_not_every_picture_can_be_kept(monkeypatch):
    monkeypatch.setattr("streamdet.training.collect._LABELLED_BYTES", 400_000)
    examples = varied.examples(40, labels=["blob"])
    examples[7] = varied.example(7)
    bank = train(examples, **FILTERS)
    assert bank.labels == varied.LABELS and "11 of 40, evenly spaced" in describe(bank)
    assert any(warning.startswith("'ring' is") for warning in bank.report["warnings"])
