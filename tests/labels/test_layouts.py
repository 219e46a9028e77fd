"""One set of labels, written as each labelling tool writes it."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from streamdet import InputError
from streamdet.labels import read_examples
from tests import scenes

NAMES = ["no", "van"]
OBJECTS = {
    "f2": [("van", 11, 20, 33, 41), ("no", 0, 3, 17, 9)],
    "f9": [],
    "f10": [("no", 100, 70, 60, 50)],
}
ROWS, COLS = 120, 160


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_images(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for stem in OBJECTS:
        cv2.imwrite(str(folder / f"{stem}.png"), scenes.scene(seed=int(stem[1:])))


def coco(root, name="annotations/instances_train.json", images="train"):
    write_images(root / images)
    document = {
        "categories": [{"id": i + 7, "name": name} for i, name in enumerate(NAMES)],
        "images": [
            {"id": i, "file_name": f"{stem}.png", "width": COLS, "height": ROWS}
            for i, stem in enumerate(OBJECTS)
        ],
        "annotations": [
            {"image_id": i, "category_id": NAMES.index(label) + 7, "bbox": box}
            for i, objects in enumerate(OBJECTS.values())
            for label, *box in objects
        ],
    }
    return write(root / name, json.dumps(document))


def voc(root, labels="Annotations", images="JPEGImages"):
    write_images(root / images)
    for stem, objects in OBJECTS.items():
        entries = "".join(
            f"<object><name>{label}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for label, x, y, w, h in objects
        )
        text = f"<annotation><filename>C:\\old\\{stem}.png</filename>{entries}</annotation>"
        write(root / labels / f"{stem}.xml", text)
    return root


def yolo(root, labels="labels/train", images="images/train", names="data.yaml"):
    write_images(root / images)
    for stem, objects in OBJECTS.items():
        lines = [
            f"{NAMES.index(label)} {(x + w / 2) / COLS:.6f} {(y + h / 2) / ROWS:.6f} "
            f"{w / COLS:.6f} {h / ROWS:.6f}\n"
            for label, x, y, w, h in objects
        ]
        if lines:
            write(root / labels / f"{stem}.txt", "".join(lines))
    dataset = f"path: /elsewhere\ntrain: {images}\nnames: [no, van]\n"
    write(root / names, dataset if names == "data.yaml" else "no\nvan\n")
    return root


def summary(path, **options):
    return [
        (Path(e.name).stem, [(b.label, b.left, b.top, b.width, b.height) for b in e.boxes])
        for e in read_examples(path, **options)
    ]


LAYOUTS = {
    "coco": coco,
    "coco folder": lambda root: coco(root, "_annotations.coco.json", ".").parent,
    "voc root": voc,
    "voc annotations": lambda root: voc(root) / "Annotations",
    "voc side by side": lambda root: voc(root, ".", "."),
    "yolo file": lambda root: yolo(root) / "data.yaml",
    "yolo root": yolo,
    "yolo images": lambda root: yolo(root) / "images" / "train",
    "yolo labels": lambda root: yolo(root) / "labels" / "train",
    "yolo side by side": lambda root: yolo(root, ".", ".", "classes.txt"),
}


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_examples(tmp_path, monkeypatch, layout, relative):
    path = LAYOUTS[layout](tmp_path)
    if relative:
        monkeypatch.chdir(path if path.is_dir() else path.parent)
        path = "." if path.is_dir() else path.name
    assert summary(path) == list(OBJECTS.items())
    np.testing.assert_array_equal(next(read_examples(path)).pixels, scenes.scene(seed=2))


def test_held_out_reads_the_validation_split(tmp_path):
    write_images(yolo(tmp_path) / "images" / "val")
    write(tmp_path / "labels" / "val" / "f9.txt", "1 0.25 0.5 0.5 0.25 0.75 0.5 0.5 0.75\n")
    write(tmp_path / "data.yaml", "train: images/train\nval: images/val\nnames: {1: van}\n")
    found = summary(tmp_path, held_out=True)
    assert found == [("f2", []), ("f9", [("van", 40, 30, 80, 60)]), ("f10", [])]


@pytest.mark.parametrize(
    ("layout", "file", "old", "new", "cause"),
    [
        (coco, "annotations/*.json", "[11, 20, 33, 41]", "[11]", "annotation 1: bbox has 1"),
        (coco, "annotations/*.json", '"width": 160', '"width": 320', "for a 320×120 picture"),
        (coco, "annotations/*.json", '"image_id": 2', '"image_id": 5', "no image has the id 5"),
        (coco, "annotations/*.json", "}]}", "", "not valid JSON"),
        (voc, "*/f2.xml", "<xmax>44", "<xmax>4", "f2.xml object 1: the box"),
        (voc, "*/f2.xml", "</annotation>", "", "f2.xml: not valid XML"),
        (yolo, "*/*/f10.txt", "0 0.8", "4 0.8", "f10.txt line 1: class 4 has no name"),
        (yolo, "*/*/f10.txt", "0 0.8", "0 130.8", "f10.txt line 1: expected"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, layout, file, old, new, cause):
    path = layout(tmp_path)
    (file,) = tmp_path.glob(file)
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        summary(path)


def test_a_folder_for_each_label(tmp_path):
    write_images(tmp_path / "van")
    write(tmp_path / "van" / "f2.txt", "a caption")
    (tmp_path / "car").mkdir()
    np.save(tmp_path / "car" / "chips.npy", np.zeros((2, 8, 9)))
    boxes = [boxes for _, boxes in summary(tmp_path)]
    assert boxes == [[("car", 0, 0, 9, 8)]] * 2 + [[("van", 0, 0, COLS, ROWS)]] * 3


def test_folders_that_are_not_labels_are_refused(tmp_path):
    write_images(tmp_path / "train")
    write_images(tmp_path / "test")
    with pytest.raises(InputError, match="splits, not labels"):
        summary(tmp_path)
    with pytest.raises(InputError, match=r"f2\.png: it has no label"):
        summary(tmp_path / "train")


def test_a_template_keeps_its_transparency(tmp_path):
    bgra = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
    bgra[0, 0, 3] = 255
    cv2.imwrite(str(tmp_path / "clip.png"), bgra)
    (example,) = read_examples(tmp_path / "clip.png")
    assert summary(tmp_path / "clip.png") == [("clip", [("clip", 0, 0, 30, 20)])]
    np.testing.assert_array_equal(example.pixels, bgra[..., :3])
    np.testing.assert_allclose(example.alpha, bgra[..., 3] / 255, atol=1e-6)
