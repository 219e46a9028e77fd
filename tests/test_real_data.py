"""The whole product on real pictures. benchmarks/accuracy.py gives the exact figures."""

import numpy as np
import pytest

from benchmarks.large_pictures import large_pictures
from streamdet import Bank, Detector, train
from streamdet.evaluation.agreement import agreement
from streamdet.evaluation.figures import summarise
from streamdet.evaluation.matching import match
from streamdet.evaluation.run import evaluate
from streamdet.labels import read_examples
from streamdet.media import read_image
from streamdet.results import Detection
from tests.daemon.harness import RunningDaemon, receive
from tests.offline.commands import results, run
from tests.scenes import DATA, needs_data

pytestmark = needs_data


@pytest.fixture(scope="module")
def sar_scenes():
    return sorted(read_examples(DATA / "sar-scenes/labels.csv"), key=lambda example: example.name)


def test_the_daemon_finds_the_vehicles_and_agrees_with_detect(sar_bank_path, sar_scenes, tmp_path):
    banks = {"vehicles": {"path": sar_bank_path}}
    with RunningDaemon(tmp_path, sar_bank_path, banks=banks) as daemon:
        subscriber = daemon.subscriber()
        run("send", DATA / "sar-scenes", "--bind", daemon.address(), "--rate", 100)
        live = [result["detections"] for result in receive(subscriber, len(sar_scenes))]
    offline = results(run("detect", sar_bank_path, DATA / "sar-scenes").stdout)
    assert live == [result["detections"] for result in offline]

    labels = Bank.load(sar_bank_path).labels
    frames = [
        match([Detection(**found) for found in detections], example.boxes, labels)
        for detections, example in zip(live, sar_scenes, strict=True)
    ]
    summary = summarise(frames, labels, 0)
    assert summary.recall >= 0.97 and summary.false_alarms_per_frame <= 0.1


def test_the_screen_keeps_the_exhaustive_detections(sar_bank_path, sar_scenes):
    bank, frames = Bank.load(sar_bank_path), [example.pixels for example in sar_scenes]
    kept, total = agreement(Detector(bank), Detector(bank, exhaustive=True), frames)
    assert total > 120 and kept >= 0.99 * total


def test_vehicle_chips_get_the_right_label(sar_bank_path):
    detector, chips = Detector(Bank.load(sar_bank_path)), read_examples(DATA / "mstar/test.csv")
    right = [detector.detect(e.pixels, best=1)[0].label == e.boxes[0].label for e in chips]
    assert np.mean(right) >= 0.992


def test_cars_with_gradient_features():
    pins = {"features": "gradient", "cell": 2, "window": 1, "partitions": 4, "delta": 8, "gamma": 1}
    bank = train(DATA / "uiuc-cars/train.csv", sigma=1.4, loading=3, **pins)
    summary = evaluate(Detector(bank), iter(read_examples(DATA / "uiuc-cars/test.csv"))).summary
    assert summary.recall_at_equal_error >= 0.97


def test_three_overlapping_clips_from_one_template():
    bank = train(DATA / "parts/clip.png", rotations=(0, 360))
    (example,) = read_examples(DATA / "parts/clips.csv")
    found = sorted((d.x, d.y, d.angle) for d in Detector(bank).detect(example.pixels))
    np.testing.assert_allclose(found, sorted((b.x, b.y, b.angle) for b in example.boxes), atol=1.4)


def test_every_whole_led_from_one_template():
    found = Detector(train(DATA / "parts/led.png")).detect(read_image(DATA / "parts/leds.png"))
    assert sum(70 < d.x < 1558 and 50 < d.y < 1185 for d in found) == 36
    assert len(found) <= 40  # four more are cut by the bottom border


def test_ten_large_pictures_train_a_bank_for_ten_others():
    detector = Detector(train(large_pictures(range(10))))
    summary = evaluate(detector, large_pictures(range(10, 20))).summary
    assert (summary.found, summary.targets, summary.false_alarms) == (60, 60, 0)
    assert summary.angle_error.percentile_90 < 2
