"""`train`, `inspect` and `bench`, as users run them."""

import cv2
import pytest

from streamdet import Bank
from tests import scenes
from tests.offline.commands import run

PINS = [word for name, value in scenes.QUICK.items() for word in (f"--{name}", value)]
ODD = "[b]ø$x$"


@pytest.fixture
def labels(tmp_path):
    """With a label that is markup to some libraries, and one target left unlabelled."""
    rows = ["image,label,left,top,width,height"]
    for example in scenes.examples():
        cv2.imwrite(str(tmp_path / example.name), example.pixels)
        for b in example.boxes[: 1 if example.name == "3.png" else 2]:
            label = ODD if b.label == "alpha" else b.label
            rows.append(f"{example.name},{label},{b.left},{b.top},{b.width},{b.height}")
    (path := tmp_path / "labels.csv").write_text("\n".join(rows), "utf-8")
    return path


def test_train_says_what_it_chose_and_inspect_repeats_it(labels, tmp_path):
    trained = run("train", labels, "-o", tmp_path / "bank.npz", "--rotations", "-10:10", *PINS)
    assert trained.returncode == 0
    assert Bank.load(tmp_path / "bank.npz").labels == (ODD, "beta")
    assert f"{ODD} (8), beta (7)" in trained.stdout and "Rotations    -" in trained.stdout
    assert "(all)    recall 100.0%" in trained.stdout
    assert "testing on held-out examples" in trained.stderr and "3.png at x=7" in trained.stderr
    assert cv2.imread(str(tmp_path / "bank-suspects.png")).std() > 0

    shown = run("inspect", tmp_path / "bank.npz", "--picture", tmp_path / "filters.png")
    assert shown.stdout == trained.stdout
    assert cv2.imread(str(tmp_path / "filters.png")).std() > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "absent/bank.npz"], "existing folder"),
        (["-o", "{}/labels.csv"], "an input of this command"),
        (["-o", "{}/bank.npz", "--rotations", "360"], "as in 0:360"),
        (["-o", "{}/bank.npz", "--clutter", "absent"], "absent"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(labels, tmp_path, words, message):
    done = run("train", labels, *(word.format(tmp_path) for word in words))
    assert done.returncode == 2 and message in done.stderr
    assert not list(tmp_path.glob("*.npz"))


def test_bench_reports_each_stage_and_the_screens_agreement(bank_path, labels):
    done = run("bench", bank_path, labels.parent, "--seconds", 0, "--check")
    assert "Frames: 8 of 160×120" in done.stdout and "keeps 16 of 16" in done.stdout
    stages = [line.split()[0] for line in done.stdout.splitlines()[2:8]]
    assert stages == ["features", "screen", "refine", "verify", "decide", "frame"]
    assert "4 of 90×70" in run("bench", bank_path, "--size", "90x70", "--seconds", 0).stdout
