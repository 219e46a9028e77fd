import cv2
import numpy as np
import pytest

from streamdet import InputError
from streamdet.labels import read_examples
from tests.scenes import DATA, needs_data

CLEAN = (
    "image,label,left,top,width,height,aspect\n"
    "pics/b.png,Grün,10.5,20,30,40,350\n"
    "pics/a.png,van,,,,,\n"
    "pics/b.png,van,-5,6,32,16,\n"
    "pics/c.png,,,,,,\n"
)
EXPECTED = [
    ("b.png", [("Grün", 10.5, 20, 30, 40, 350), ("van", -5, 6, 32, 16, None)]),
    ("a.png", [("van", 0, 0, 100, 80, None)]),
    ("c.png", []),
]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "pics").mkdir()
    for name in "abc":
        cv2.imwrite(str(tmp_path / "pics" / f"{name}.png"), np.zeros((80, 100), np.uint8))

    def read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return [
            (
                example.name.rpartition("/")[2],
                [(b.label, b.left, b.top, b.width, b.height, b.aspect) for b in example.boxes],
            )
            for example in read_examples(tmp_path / "labels.csv")
        ]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read(CLEAN, encoding) == EXPECTED


SAVED = {
    "windows": CLEAN.replace("\n", "\r\n").replace("pics/", "Pics\\"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace("10.5", "10,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "title and gaps": "Labels, May\n\n" + CLEAN.replace("\n", "\n,,,\n\n# checked\n"),
    "headings": CLEAN.replace("image,label,left", "File name,CLASS,Left (px)"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "pasted twice": CLEAN + CLEAN.replace("pics/b", "./pics/b"),
    "units and blanks": CLEAN.replace("350", "-10°").replace("16,", "16,NaN"),
    "decomposed": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("way", SAVED)
def test_other_ways_to_save_give_the_same_examples(read, way):
    assert read(SAVED[way]) == EXPECTED


def test_corner_columns(read):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\npics/a.png,100,80,van,5,6,25,36\n"
    assert read(text) == [("a.png", [("van", 5, 6, 20, 30, None)])]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("pics/z.png,van,1,2,30,40,", "no image at .*z.png"),
        ("labels.csv,van,1,2,30,40,", "not a readable picture"),
        ("pics/a.png,van,1,2,0,40,", "above zero"),
        ("pics/a.png,van,100,2,30,40,", "outside a.png, which is 100×80"),
        ("pics/a.png,van,0.1,0.2,0.3,0.4,", "not in shares"),
        ("pics/a.png,van,1,2,3000,40,", "far larger"),
        ("pics/a.png,van,1,,30,40,", "no top"),
        ("pics/a.png,van,one,2,30,40,", "`left` is 'one'"),
        ("pics/a.png,,1,2,30,40,", "no label"),
        ("pics/a.png,,,,,,", "holds no target"),
        ("pics/a.png,van,1,5,2,30,40,7", "8 cells"),
        ('pics/a.png,"van,1,2,30,40,\npics/c.png,van', "never closed"),
        ("pics/a.png,Van,1,2,30,40,", "spell it one way"),
    ],
)
def test_a_bad_row_is_named(read, row, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(f"{CLEAN}{row}\n")
    assert "labels.csv row 6" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("image,label\n", "lists no images"),
        ("image,label,x,y,w,h\npics/a.png,van,1,2,30,40\n", "a box needs the columns"),
        ("image,label,label\n", "two columns"),
        ("image;label;left;top;width;height\npics/a.png;van;1.200;2;30;40\n", "thousands"),
    ],
)
def test_an_unclear_file_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_the_frame_column_picks_from_a_stack(read, tmp_path):
    np.save(tmp_path / "stack.npy", np.arange(5)[:, None, None] * np.ones((5, 80, 100)))
    head = "image,label,left,top,width,height,frame\nstack.npy,van,1,2,30,40,"
    assert read(head + "3\n") == [("stack.npy frame 3", [("van", 1, 2, 30, 40, None)])]
    assert next(read_examples(tmp_path / "labels.csv")).pixels.mean() == 3
    with pytest.raises(InputError, match=r"row 2.*no frame 5"):
        read(head + "5\n")
    with pytest.raises(InputError, match=r"row 2.*several frames"):
        read(head + "\n")


@needs_data
def test_real_labels_with_boxes_past_the_border():
    examples = list(read_examples(DATA / "uiuc-cars" / "test.csv"))
    assert (len(examples), sum(len(example.boxes) for example in examples)) == (170, 200)
