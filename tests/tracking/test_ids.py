"""Each target keeps one id, from a trained bank's own detections."""

from collections import defaultdict

import pytest

from streamdet import Detector, simulator, train
from streamdet.demo.training import train_on_simulator
from streamdet.detection.tracks import Tracker, TrackSettings
from streamdet.evaluation.matching import Outcome, match
from streamdet.labels import read_examples
from streamdet.media import read_frames
from tests.scenes import DATA, needs_data


def ids_on_targets(bank, frames):
    """For each target, the id in each frame where it was hit. `frames` are (pixels, boxes)."""
    detector, tracker, ids = Detector(bank), Tracker(TrackSettings()), defaultdict(list)
    for seq, (pixels, boxes) in enumerate(frames):
        tracked = [entry.detection for entry in tracker.update(detector.detect(pixels), seq)]
        for found in match(tracked, boxes, bank.labels).matches:
            if found.outcome is not Outcome.HIT or found.detection.track is None:
                continue
            # While two targets coincide, a detection lies on both, and tells nothing about ids.
            box = boxes[found.box]
            if sum(abs(b.x - box.x) + abs(b.y - box.y) < box.width / 2 for b in boxes) == 1:
                ids[found.box].append(found.detection.track)
    return list(ids.values())


@pytest.mark.slow
def test_crossing_targets():
    bank = train_on_simulator()
    sensor = simulator.Simulator(actors=simulator.crossing_targets())
    frames = ((sensor.frame(i), sensor.truth(i)) for i in range(simulator.CROSSING_FRAMES))
    ids = ids_on_targets(bank, frames)
    assert [len(set(seen)) for seen in ids] == [1, 1, 1]
    assert len({seen[0] for seen in ids}) == 3
    assert min(map(len, ids)) >= 75


@needs_data
@pytest.mark.slow
def test_thermal_horse():
    folder = DATA / "thermal-horse"
    truth = {example.name: example.boxes for example in read_examples(folder / "test.csv")}
    frames = ((frame.pixels, truth.get(frame.name, ())) for frame in read_frames(folder))
    # Pinned only to save the search for settings, which is not what this tests.
    pins = {"features": "root", "cell": 2, "window": 1, "partitions": 9, "delta": 1000}
    (seen,) = ids_on_targets(train(folder / "train.csv", sigma=1.4, loading=3, **pins), frames)
    assert len(set(seen)) == 1
    assert len(seen) >= 0.9 * len(truth)
