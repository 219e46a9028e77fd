"""Saved detections come back as the same boxes, on the same pixels."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from streamdet.cli.detect import detect
from streamdet.labels import read_examples
from streamdet.labels.writing import LabelledPicture, label_format, relative_name
from streamdet.recording import RecordingWriter
from streamdet.results import Detection
from streamdet.wire.native import encode_frame
from tests import scenes
from tests.media.test_reading import write_video

FOUND = Detection("螺栓", 40.25, 30.5, 33, 20, 0.9, 0.5, aspect=12.5, angle=30.0)
LABELS = ["螺栓", '=1+1,"x"', "'@a", "-5", "'quoted'"]


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_any_label_and_name_comes_back_and_stays_text(tmp_path, suffix):
    path, names = tmp_path / f"found{suffix}", ["=cmd.png", "#empty.png"]
    for name in names:
        cv2.imwrite(str(tmp_path / name), scenes.scene())
    found = [replace(FOUND, label=label) for label in LABELS] + [replace(FOUND, x=-50)]
    pictures = [LabelledPicture(names[0], 160, 120, found), LabelledPicture(names[1], 160, 120, [])]
    path.write_bytes(label_format(path).encode(pictures))
    full, empty = read_examples(path)
    assert [(b.label, b.x, b.y, b.width, b.height, b.aspect, b.angle) for b in full.boxes] == [
        (label, 40.25, 30.5, 33, 20, 12.5, 30) for label in LABELS
    ]
    assert (Path(empty.name).name, empty.boxes) == ("#empty.png", ())
    if suffix == ".csv":
        rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row[:2])
    else:
        coco = COCO(path)
        assert [len(coco.getAnnIds(image)) for image in coco.getImgIds()] == [5, 0]
        assert coco.anns[1]["attributes"]["rotation"] == 330


def test_a_name_holds_from_a_linked_folder(tmp_path):
    (tmp_path / "far" / "away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far" / "away")
    assert relative_name(tmp_path / "a.png", tmp_path / "link" / "x.csv") == "../../a.png"
    assert relative_name(tmp_path / "link" / "a.png", tmp_path / "x.csv") == "link/a.png"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_detect_saves_labels_for_every_kind_of_input(tmp_path, bank_path, suffix):
    planted = [[("alpha", 10 + 9 * i, 50)] if i % 2 else [] for i in range(8)]
    frames = [scenes.scene(objects, seed=i) for i, objects in enumerate(planted)]
    inputs = [
        tmp_path / n for n in ("a.png", os.fsdecode(b"\xff.png"), "c.mkv", "d.npy", "e.sdrec")
    ]
    for path, frame in zip(inputs, frames[:2], strict=False):
        path.write_bytes(cv2.imencode(".png", frame)[1].tobytes())
    write_video(inputs[2], frames[2:4])
    np.save(inputs[3], np.float32(frames[4:6]))
    with RecordingWriter(inputs[4]) as recording:
        for seq, frame in enumerate(frames[6:]):
            recording.write([bytes(part) for part in encode_frame(frame, "gate", seq)])
    path = tmp_path / "new" / f"found{suffix}"
    detect([bank_path, *inputs], save_labels=path, workers=1)

    for example, frame, objects in zip(read_examples(path), frames, planted, strict=True):
        np.testing.assert_array_equal(example.pixels, frame)
        assert scenes.places(example.boxes) == scenes.centres(objects)
    copies = len(list((path.parent / "found-frames").iterdir()))
    assert copies == {".csv": 3, ".json": 7}[suffix]


@pytest.mark.slow
def test_saving_again_keeps_the_corrections(tmp_path, bank_path):
    cv2.imwrite(str(tmp_path / "a.png"), scenes.scene([("alpha", 40, 50)]))
    path = tmp_path / "found.csv"
    for _ in range(2):
        detect([bank_path, tmp_path], save_labels=path, workers=1)
    path.write_bytes(corrected := path.read_bytes().replace(b"alpha", b"beta"))
    detect([bank_path, tmp_path], save_labels=path, workers=1)
    assert [copy.read_bytes() for copy in tmp_path.glob("found.csv.*")] == [corrected]
    assert b"alpha" in path.read_bytes()
