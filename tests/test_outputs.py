"""No command destroys an input, or a file of another kind than it writes."""

import os
import re
import shutil
import stat
import sys
from pathlib import Path

import cv2
import pytest

from streamdet import InputError, cli
from streamdet.saving import BANK, PICTURE, check_output
from tests import scenes

OVERLAY = "000000-a.overlay.png"


@pytest.fixture
def folder(tmp_path, bank_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clutter").mkdir()
    for name in ("a.png", "b-suspects.png", OVERLAY, "clutter/c.png"):
        cv2.imwrite(name, scenes.scene([("alpha", 40, 50)]))
    Path("labels.csv").write_text("image,label\na.png,alpha\nb-suspects.png,alpha\n")
    Path("coco.json").write_text('{"images": [], "categories": [], "annotations": []}')
    for name in ("bank.npz", "bank.html", "bank.csv", "bank.key"):
        shutil.copy(bank_path, name)
    os.link("bank.npz", "bank-filters.png")
    Path("link.png").symlink_to("a.png")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train a.png -o a.png", "an input"),
        ("train labels.csv -o labels.csv", "an input"),
        ("train labels.csv -o a.png", "an input"),
        ("train labels.csv -o link.png", "an input"),
        ("train labels.csv -o b.npz", "b-suspects.png.*an input"),
        ("train labels.csv --clutter clutter -o clutter/c.png", "an input"),
        ("train labels.csv -o coco.json", "not a bank"),
        ("inspect bank.npz --picture bank.npz", "an input"),
        ("inspect bank.npz", "an input"),
        ("inspect bank.npz --picture labels.csv", "not a PNG"),
        ("evaluate bank.html labels.csv --report bank.html", "an input"),
        ("evaluate bank.html labels.csv --report new/../bank.html", "an input"),
        ("evaluate bank.npz labels.csv --report bank.html", "not a report"),
        (f"detect bank.npz a.png {OVERLAY} --overlay .", "an input"),
        ("detect bank.npz a.png --overlay a.png", "another folder"),
        ("detect bank.csv a.png --save-labels bank.csv", "an input"),
        ("detect bank.npz a.png --save-labels a.png", "ends in .csv"),
        ("detect bank.npz a.png --save-labels labels.csv", "not a label file from"),
        ("detect bank.npz a.png --save-labels coco.json", "not a label file from"),
        ("record bank.key --force --secret-key bank.key --server-key bank.key", "an input"),
        ("record bank.npz --force --connect ipc://nobody", "not a recording"),
        ("send a.png --bind ipc://a.png", "cannot bind"),
        ("listen --bind ipc://a.png", "cannot bind"),
        ("keygen bank", "exists"),
    ],
)
@pytest.mark.slow
def test_an_output_aimed_at_an_input_changes_nothing(folder, monkeypatch, capsys, command, cause):
    before = contents(folder)
    monkeypatch.setattr(sys, "argv", ["streamdet", *command.split()])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit, match=r"^2$"):
        cli.main()
    assert re.search(cause, capsys.readouterr().err)
    assert contents(folder).items() >= before.items()


def test_an_earlier_output_may_be_replaced_unless_it_is_read_only(folder):
    Path("empty").touch()
    for name, kind in [("a.png", PICTURE), ("bank.npz", BANK), ("empty", BANK), ("new", BANK)]:
        check_output(Path(name), kind, [Path("labels.csv"), Path("absent"), None])
    Path("a.png").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        check_output(Path("a.png"), PICTURE)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_bank_keeps_its_permissions(folder, bank, mode):
    Path("bank.npz").chmod(mode)
    bank.save("bank.npz")
    assert stat.S_IMODE(Path("bank.npz").stat().st_mode) == mode
