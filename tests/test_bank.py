import dataclasses
import hashlib
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from streamdet import Bank, Detector, InputError
from streamdet.evaluation.description import describe
from tests import scenes, varied

OBJECTS = [("alpha", 11, 70), ("beta", 97, 22)]


def edited(bank, change):
    with np.load(io.BytesIO(dataclasses.replace(bank).to_bytes())) as file:
        arrays = dict(file)
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), "u1")
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def test_a_bank_made_by_hand_may_have_any_layout_and_an_empty_mask(bank):
    (group,), frame = bank.groups, scenes.scene(OBJECTS)
    labels = np.array(group.windows.labels)
    for label in ("alpha", "beta"):
        masks = group.masks.copy("F")
        masks[labels != label] = False
        made = group.but(filters=np.asfortranarray(group.filters), masks=masks)
        found = Detector(Bank((made,), bank.threshold)).detect(frame)
        assert [d.label for d in found] == [label]


def test_a_saved_bank_detects_the_same(bank, bank_path):
    loaded, frame = Bank.load(str(bank_path)), scenes.scene(OBJECTS)
    assert loaded.content_hash == bank.content_hash
    assert Detector(loaded).detect(frame) == Detector(bank).detect(frame)
    assert [path.name for path in bank_path.parent.glob(".*")] == []


def test_format_version_1_opens_whole():
    bank = Bank.load(path := Path(__file__).parent / "fixtures" / "bank-v1.npz")
    assert bank.content_hash == hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    rewritten = Bank.from_bytes(dataclasses.replace(bank).to_bytes())
    found = Detector(bank).detect(scenes.scene(OBJECTS))
    assert scenes.places(found) == scenes.centres(OBJECTS)
    assert Detector(rewritten).detect(scenes.scene(OBJECTS)) == found
    assert min(d.correntropy for d in found) > 0.5
    assert bank.report["groups"][0]["labels"] == {"alpha": 8, "beta": 8}


def test_format_version_2_opens_whole_with_each_kind_of_group():
    bank = Bank.load(Path(__file__).parent / "fixtures" / "bank-v2.npz")
    kinds = [[verifier.kind for verifier in group.verifiers] for group in bank.groups]
    assert kinds == [["correntropy"], ["correntropy", "network"], ["template"]]
    assert describe(bank).count("Labels") == 3
    detector = Detector(bank)
    assert scenes.places(detector.detect(scenes.scene(OBJECTS))) == scenes.centres(OBJECTS)
    ring, blob = detector.detect(varied.example(100).pixels)
    assert (ring.label, blob.label) == ("ring", "blob")
    assert (ring.x, ring.y, blob.x, blob.y) == pytest.approx((148, 77, 33, 49), abs=1)
    part = cv2.resize(120 + 30 * scenes.pattern("part"), None, fx=1.5, fy=1.5, interpolation=2)
    (found,) = detector.detect(scenes.paste(scenes.scene() * 1.0, part, 80.3, 60.6, 40))
    assert (found.x, found.y, found.angle) == pytest.approx((80.3, 60.6, 40), abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v, a: v["view"].update(side=64), "do not lead from a chip"),
        (lambda v, a: v["view"].update(labels=["x", "y"]), "no filter has"),
        (lambda v, a: v["looks"][0].update(network=2), "network that it lacks"),
        (lambda v, a: v["priors"].pop(), "size priors"),
        (lambda v, a: a.update({"1/verifiers/1/networks/1/2/biases": np.ones(3, "f4")}), "hold"),
    ],
)
def test_an_inconsistent_network_is_refused(change, message):
    bank = Bank.load(Path(__file__).parent / "fixtures" / "bank-v2.npz")
    with pytest.raises(InputError, match=message):
        Bank.from_bytes(edited(bank, lambda m, a: change(m["groups"][1]["verifiers"][1], a)))


def test_a_failed_write_leaves_the_old_bank(bank, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "bank.npz").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left"):
        bank.save(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_damage_anywhere_is_an_error_or_harmless(bank):
    data, rng = bank.to_bytes(), np.random.default_rng(0)
    for cut in (0, 3, 100, len(data) // 2, len(data) - 1):
        with pytest.raises(InputError, match="cannot load"):
            Bank.from_bytes(data[:cut])
    for at in [*range(0, 200, 3), *rng.integers(len(data), size=50), *range(-400, 0, 3)]:
        damaged = bytearray(data)
        damaged[at] ^= 0x55
        try:
            loaded = Bank.from_bytes(bytes(damaged))
        except InputError:
            continue
        assert dataclasses.replace(loaded).to_bytes() == dataclasses.replace(bank).to_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, a: m.update(version=3), "version is 3; upgrade"),
        (lambda m, a: m.update(threshold=7), "threshold"),
        (lambda m, a: m["groups"][0]["partitions"].pop(), "should hold"),
        (lambda m, a: m["groups"][0]["screening"].update(reduce=0), "screening.reduce"),
        (lambda m, a: m["groups"][0]["features"].update(kind="os.system"), "no kind that"),
        (lambda m, a: m["groups"][0].update(angles=[10, 0]), "not sorted"),
        (lambda m, a: m["groups"][0]["decision"].update(weights=[1]), "incomplete"),
        (lambda m, a: a.pop("0/verifiers/0/levels"), "verifiers.0.levels"),
        (lambda m, a: a.update({"0/verifiers/0/levels": np.ones((99, 4), "f4")}), "should hold"),
        (lambda m, a: a.update({"0/filters": 2 * a["0/filters"]}), "unit norm"),
        (lambda m, a: a.update({"0/masks": a["0/masks"][:, 1:]}), "should hold"),
        (lambda m, a: a["0/filters"].fill(np.nan), "finite"),
        (lambda m, a: a.update({"0/filters": np.array([print], object)}), "pickle"),
    ],
)
def test_an_inconsistent_bank_is_refused(bank, change, message):
    with pytest.raises(InputError, match=message):
        Bank.from_bytes(edited(bank, change))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz.*No such file"):
        Bank.load(tmp_path / "absent.npz")
