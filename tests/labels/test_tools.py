"""Splits, scripts, pictures that lie elsewhere, and the ways of particular labelling tools."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from streamdet import InputError
from streamdet.labels import read_examples
from streamdet.labels.census import announced
from tests.labels.test_layouts import (
    COLS,
    OBJECTS,
    ROWS,
    coco,
    summary,
    voc,
    write,
    write_images,
    yolo,
)


def table(root, name="labels.csv", images="pictures"):
    write_images(root / images)
    rows = [
        f"{images}/{stem}.png,{','.join(map(str, box))}"
        for stem, boxes in OBJECTS.items()
        for box in boxes or [[""] * 5]
    ]
    return write(root / name, "\n".join(["image,label,left,top,width,height", *rows]))


def labelme(root, images="."):
    write_images(root / images)
    for stem, objects in OBJECTS.items():
        shapes = [
            {"label": label, "points": [[x + w, y], [x, y + h]], "shape_type": "rectangle"}
            for label, x, y, w, h in objects
        ]
        document = {"shapes": shapes, "imagePath": f"..\\old\\{stem}.png"}
        write(root / f"{stem}.json", json.dumps(document))
    return root


def darknet(root):
    yolo(root, "obj_train_data", "obj_train_data", "obj.names")
    write(root / "train.txt", "".join(f"data/obj_train_data/{stem}.png\n" for stem in OBJECTS))
    return root


def folders_read(path, held_out):
    examples = read_examples(path, held_out=held_out)
    return examples.split, {part for e in examples for part in Path(e.name).relative_to(path).parts}


SPLIT = {
    "coco files": lambda root, s: coco(root, f"annotations/instances_{s}.json", s),
    "coco folders": lambda root, s: coco(root / s, "_annotations.coco.json", "."),
    "csv files": lambda root, s: table(root, f"{s}_labels.csv", s),
    "voc": lambda root, s: voc(root / s),
    "yolo": lambda root, s: yolo(root, f"labels/{s}", f"images/{s}", "classes.txt"),
    "labelme": lambda root, s: labelme(root / s),
    "splits of classes": lambda root, s: write_images(root / s / "van"),
    "classes of splits": lambda root, s: write_images(root / "van" / s),
}


@pytest.mark.parametrize("names", [("train", "val", "test"), ("Train2017", "valid")])
@pytest.mark.parametrize("layout", SPLIT)
def test_train_and_evaluate_never_read_the_same_split(tmp_path, layout, names):
    for name in names:
        SPLIT[layout](tmp_path, name)
    for held_out, name in [(False, names[0]), (True, names[-1])]:
        split, parts = folders_read(tmp_path, held_out)
        assert (split, parts & set(names)) == (name, {name})
    assert {box.label for e in read_examples(tmp_path) for box in e.boxes} <= {"no", "van"}


def test_a_class_may_be_called_train(tmp_path):
    for label in ("bus", "train"):
        write_images(tmp_path / label)
    assert {boxes[0][0] for _, boxes in summary(tmp_path)} == {"bus", "train"}


def test_a_split_column(tmp_path):
    write_images(tmp_path)
    path = write(tmp_path / "a.csv", "image,label,Split\nf2.png,van,train\nf9.png,van,test\n")
    assert [summary(path, held_out=held)[0][0] for held in (False, True)] == ["f2", "f9"]
    write(path, path.read_text() + "f10.png,van,\n")
    with pytest.raises(InputError, match="row 4 is in none of them"):
        summary(path)


def test_a_splits_list_is_labels(tmp_path):
    sets = voc(tmp_path / "voc") / "ImageSets" / "Main"
    write(sets / "train.txt", "f2\r\n")
    write(sets / "test.txt", "")
    write(sets / "val.txt", "f9\n")
    stems = [
        [stem for stem, _ in summary(path, held_out=True)]
        for path in (
            write(sets / "van_val.txt", "f9 -1\nf10  1\n"),
            sets / "train.txt",
            tmp_path / "voc" / "Annotations",
            write(yolo(tmp_path / "yolo") / "some.txt", "./images/train/f10.png\n"),
        )
    ]
    assert stems == [["f9", "f10"], ["f2"], ["f9"], ["f10"]]


def test_a_listed_picture_with_no_xml_file_is_clutter(tmp_path):
    write(voc(tmp_path) / "ImageSets" / "Main" / "train.txt", "\n".join(OBJECTS))
    (tmp_path / "Annotations" / "f9.xml").unlink()
    assert dict(summary(tmp_path)) == OBJECTS


@pytest.mark.parametrize(
    ("layout", "name"), [(voc, "Annotations/f2.xml"), (labelme, "f2.json"), (yolo, "data.yaml")]
)
def test_a_file_emptied_by_a_failed_save_is_reported(tmp_path, layout, name):
    write(layout(tmp_path) / name, "")
    with pytest.raises(InputError, match=name):
        summary(tmp_path)


LAYOUTS = {
    "csv": table,
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "yolo labels": lambda root: yolo(root) / "labels" / "train",
    "darknet": darknet,
    "labelme": labelme,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pictures_may_lie_elsewhere(tmp_path, layout):
    path = LAYOUTS[layout](tmp_path / "set")
    assert summary(path) == list(OBJECTS.items())
    (tmp_path / "far" / "day1").mkdir(parents=True)
    for picture in list(tmp_path.rglob("*.png")):
        picture.rename(tmp_path / "far" / "day1" / picture.name)
    with pytest.raises(InputError, match="--images DIR"):
        summary(path)
    found = summary(path, images=tmp_path / "far")
    assert found == [item for item in OBJECTS.items() if item[1] or "yolo" not in layout]
    shutil.copytree(tmp_path / "far" / "day1", tmp_path / "far" / "day2")
    with pytest.raises(InputError, match=r"could be .*day1.* or .*day2"):
        summary(path, images=tmp_path / "far")


def test_two_pictures_of_one_name_are_never_merged(tmp_path):
    path = coco(tmp_path)
    write(path, path.read_text().replace("f2.png", "a/f2.png").replace("f9.png", "b/f2.png"))
    with pytest.raises(InputError, match="both lead to"):
        summary(path)


def relabel(root, label, encoding):
    for file in root.rglob("*.*"):
        if file.suffix != ".png":
            file.write_bytes(file.read_text().replace("van", label).encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("label", ["螺栓", "ボルト", "볼트", "Болт", "برغي", "बोल्ट", "écrou"])
@pytest.mark.parametrize("layout", ["csv", "coco", "voc", "yolo", "darknet", "labelme"])
def test_labels_in_any_script(tmp_path, layout, label, encoding):
    path = LAYOUTS[layout](tmp_path)
    relabel(tmp_path, label, encoding)
    assert [box.label for box in next(read_examples(path)).boxes] == [label, "no"]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("螺栓", "gbk"),
        ("车", "gbk"),
        ("螺栓", "big5"),
        ("ボルト", "cp932"),
        ("볼트", "cp949"),
        ("Болт", "cp1251"),
        ("βίδα", "cp1253"),
        ("??", "ascii"),
    ],
)
def test_another_code_page_is_refused_and_not_garbled(tmp_path, label, encoding):
    path = table(tmp_path)
    relabel(tmp_path, label, encoding)
    with pytest.raises(InputError, match="UTF-8"):
        summary(path)


@pytest.mark.parametrize("label", ["Größe", "été", "inspeção", "Öl", "Ø 5 µm"])
def test_western_excel_files_are_read(tmp_path, label):
    path = table(tmp_path)
    relabel(tmp_path, label, "cp1252")
    assert next(read_examples(path)).boxes[0].label == label


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("f2.json", '{"objects": [{"classTitle": "van"}]}', "Supervisely"),
        ("f2.xml", "<regions/>", "unknown format"),
        ("f2.txt", "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12", "unknown format"),
        ("boxes.csv", "f2.png,1,2,30,40,van", "unknown format"),
        ("boxes.csv", "image,label,cx,cy,w,h\nf2.png,van,9,9,30,40", "a box needs the columns"),
        ("boxes.csv", 'image,label,where\nf2.png,van,"[1, 2, 30, 40]"', "packed into one cell"),
    ],
)
def test_unknown_labels_beside_pictures_are_not_passed_over(tmp_path, name, text, cause):
    write_images(tmp_path / "batch1")
    write(tmp_path / "batch1" / name, text)
    with pytest.raises(InputError, match=cause):
        summary(tmp_path)


def test_pictures_and_masks_are_not_two_classes(tmp_path):
    for name in ("images", "masks"):
        write_images(tmp_path / name)
    with pytest.raises(InputError, match="it has no label"):
        summary(tmp_path)


def test_label_studios_coco_of_a_turned_photograph(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    ids = {"image_id": 0, "category_id": 0}
    document = {
        "images": [{"id": 0, "file_name": "../media/1/a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 0, "name": "van"}],
        "annotations": [
            {**ids, "bbox": [10, 150, 20, 40], "segmentation": []},
            {**ids, "bbox": [100, 10, 40, 20], "segmentation": [[100, 10, 140, 10, 140, 30]]},
        ],
    }
    with pytest.raises(InputError, match="orientation tag"):
        summary(write(tmp_path / "a.json", json.dumps(document)))
    document["info"] = {"contributor": "Label Studio"}
    assert summary(write(tmp_path / "a.json", json.dumps(document))) == [
        ("a", [("van", 10, 150, 20, 40), ("van", 50, 20, 20, 40)])
    ]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 1, 0, 3]], ids=["cvat", "ultralytics"])
@pytest.mark.parametrize("angle", [0, 25, 130, 300])
def test_an_oriented_box_keeps_its_sides_and_its_heading(tmp_path, angle, order):
    upright = np.array([[[70, 35], [90, 35], [90, 85], [70, 85]]], float)
    corners = cv2.transform(upright, cv2.getRotationMatrix2D((80, 60), angle, 1))[0][order]
    line = " ".join(f"{value:.6f}" for value in (corners / (COLS, ROWS)).flat)
    write(yolo(tmp_path) / "labels" / "train" / "f2.txt", f"1 {line}")
    (box,) = next(read_examples(tmp_path)).boxes
    found = (box.left, box.top, box.width, box.height, box.angle or 0)
    assert found == pytest.approx((70, 35, 20, 50, angle), abs=0.05)


def test_a_voc_object_with_no_box_is_a_tag_or_sets_its_picture_aside(tmp_path):
    voc(tmp_path)
    for stem, name in [("f2", "daytime"), ("f9", "van")]:
        file = tmp_path / "Annotations" / f"{stem}.xml"
        write(
            file,
            file.read_text().replace(
                "</filename>", f"</filename><object><name>{name}</name></object>"
            ),
        )
    assert summary(tmp_path) == list(OBJECTS.items())
    ignored = [[(b.width, b.height) for b in e.ignored] for e in read_examples(tmp_path)]
    assert ignored == [[], [(COLS, ROWS)], []]


def test_the_ignore_column_and_the_account_of_what_was_read(tmp_path):
    write_images(tmp_path)
    rows = ["f2.png,van,1,2,30,40,", "f2.png,van,50,2,50,20,0", "f2.png,van,5,60,9,9,TRUE"]
    text = "\n".join(["image,label,left,top,width,height,ignore", *rows, "f9.png,,1,2,9,9,1"])
    path, said = write(tmp_path / "a.csv", text), []
    examples = announced(read_examples(path), said.append)
    assert [(len(e.boxes), len(e.ignored)) for e in examples] == [(2, 1), (0, 1)]
    assert said[0].splitlines() == [
        f"Read {path}: 2 pictures of 160×120, 1 with no object",
        "  van: 2 objects, typically 40×30 px, longer side 40 to 50",
        "  2 regions set aside, as neither object nor background",
    ]
    with pytest.raises(InputError, match="row 4: `ignore` is 'maybe'"):
        summary(write(path, text.replace("TRUE", "maybe")))
