import errno
import os
from pathlib import Path

import numpy as np
import pytest

from streamdet import Detection, InputError
from streamdet.daemon.evidence.folder import EvidenceFolder
from streamdet.labels import read_examples
from streamdet.labels.writing import LabelledPicture
from streamdet.media.images import encode_image
from tests.scenes import scene

IMAGE = encode_image(scene())[1]
LIMIT = round(5.5 * len(IMAGE))


def add(folder, number, label="alpha"):
    name = f"20310504T170309.{number:06d}Z-cam-{number}.png"
    found = Detection(label, 20 + number, 30, 10, 8, 0.9, 0.5)
    return folder.add(LabelledPicture(name, 160, 120, [found]), IMAGE)


def kept(folder):
    """The number of each picture, once it is clear that the pictures and the labels agree."""
    examples = list(read_examples(folder.path / "labels.csv"))
    assert [Path(e.name) for e in examples] == sorted(folder.path.glob("2031*.png"))
    return [round(e.boxes[0].x) - 20 for e in examples]


def test_the_oldest_go_and_the_limit_holds_also_across_restarts(tmp_path):
    for number in range(30):
        if number % 7 == 0:
            folder = EvidenceFolder(tmp_path / "new", LIMIT)
        assert add(folder, number)
        assert folder.bytes == sum(f.stat().st_size for f in folder.path.iterdir()) <= LIMIT
        numbers = kept(folder)
        assert numbers == list(range(number + 1 - len(numbers), number + 1))
        assert len(numbers) >= min(number + 1, 4)
    assert not add(EvidenceFolder(folder.path, len(IMAGE)), 30)
    assert kept(folder) == numbers


def test_a_users_files_and_corrections_are_left_alone(tmp_path):
    folder, labels = EvidenceFolder(tmp_path, LIMIT), tmp_path / "labels.csv"
    for number in range(5):
        add(folder, number)
    (tmp_path / "mine.png").write_bytes(IMAGE)
    labels.write_bytes(labels.read_bytes().replace(b"alpha", b"beta") + b"mine.png,gamma")
    add(folder, 5, '=戦車,"x"')
    names = [example.boxes[0].label for example in read_examples(labels)]
    assert names == ["beta"] * 3 + ["gamma", '=戦車,"x"']
    assert folder.evicted == 2

    labels.write_text("image;label\n")
    with pytest.raises(InputError, match="will not overwrite"):
        add(folder, 6)
    assert labels.read_text() == "image;label\n"


def test_a_folder_that_is_moved_away_is_started_again(tmp_path):
    folder = EvidenceFolder(tmp_path / "evidence", LIMIT)
    add(folder, 1)
    folder.path.rename(tmp_path / "batch")
    add(folder, 2)
    assert (kept(folder), kept(EvidenceFolder(tmp_path / "batch", 0))) == ([2], [1])


def test_a_disk_that_fills_within_a_row_leaves_no_part_of_it(tmp_path, monkeypatch):
    folder, opened = EvidenceFolder(tmp_path, LIMIT), Path.open
    add(folder, 1)

    def filling(path, mode="r", *arguments, **more):
        file = opened(path, mode, *arguments, **more)
        if mode == "r+b":

            def write(data):
                os.write(file.fileno(), data[:50])
                raise OSError(errno.ENOSPC, "No space left on device")

            file.write = write
        return file

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, "open", filling)
        add(folder, 2)
    add(folder, 3)
    assert kept(folder) == [1, 3]
    assert np.array_equal(next(read_examples(tmp_path)).pixels, scene())
