import errno
import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from streamdet import Detection, Detector, InputError
from streamdet.config.loading import parse_config, search_settings
from streamdet.daemon.evidence import backlog, keeper, likeness
from streamdet.daemon.evidence.keeper import EvidenceKeeper
from streamdet.labels import read_examples
from streamdet.processing.processor import FrameProcessor
from streamdet.wire.frames import Frame
from streamdet.wire.results import build_result
from tests.daemon.harness import receive, wait_until
from tests.scenes import scene

ALPHA = [("alpha", 20, 30)]


def configured(bank_path, folder, *inputs):
    entries = [{"name": f"in{i}", "connect": "ipc://x", **own} for i, own in enumerate(inputs)]
    return parse_config({"banks": {"b": {"path": str(bank_path)}}, "inputs": entries}, folder)


@pytest.fixture
def start(bank_path, tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "CPU_SHARE", 1e6)
    evidence = EvidenceKeeper()

    def started(min_confidence=0.5, **options):
        own = {"min_confidence": min_confidence, "evidence": {"folder": "evidence", **options}}
        config = configured(bank_path, tmp_path, own)
        settings = search_settings(config, "in0")
        evidence.apply(evidence.prepare(config.inputs, {"in0": settings}))
        evidence.thread.start()
        search, outcomes = FrameProcessor(settings), evidence.tallies["in0"].outcomes

        def offer(pixels, source="cam"):
            frame = Frame(source, 0, pixels)
            found = search.process(frame).detections
            result = build_result(found, source=source, seq=0, banks={}, input="in0")
            evidence.see(result, frame, settings)

        def outcome(pixels, source="cam"):
            before = outcomes.copy()
            offer(pixels, source)
            (name,) = wait_until(lambda: outcomes.copy() - before)
            return name

        return SimpleNamespace(offer=offer, outcome=outcome, outcomes=outcomes)

    yield started
    evidence.stop(60)


def test_near_copies_and_empty_frames_are_skipped(start):
    outcome = start().outcome
    assert [
        outcome(scene(seed=9)),
        outcome(scene(ALPHA)),
        outcome(scene(ALPHA, seed=1)),
        outcome(scene([("alpha", 23, 32)], seed=2)),
        outcome(scene([("alpha", 90, 70)])),
        outcome(scene(ALPHA, seed=3)),
        outcome(scene([*ALPHA, ("beta", 90, 20)])),
        outcome(scene(ALPHA), source="../other"),
    ] == ["empty", "kept", "near_copy", "near_copy", "kept", "near_copy", "kept", "kept"]


def test_another_look_in_the_same_place_is_no_copy():
    kept, place = likeness.KeptObjects(), [Detection("alpha", 35.5, 41.5, 32, 24, 0.9, 0.5)]
    frames = scene(ALPHA), scene(ALPHA, seed=1) // 2, scene([("beta", 20, 30)])
    first, dimmed, other = (likeness.describe("cam", frame, place, None) for frame in frames)
    kept.add(first)
    assert (len(kept.new_among(dimmed)), len(kept.new_among(other))) == (0, 1)


@pytest.mark.parametrize(("odds", "options"), [(2, {}), (8, {}), (2, {"close_calls_from": 1})])
def test_a_close_call_is_kept_as_a_region_to_ignore(start, bank, tmp_path, odds, options):
    faint = (0.2 * scene(ALPHA) + 0.8 * scene()).astype(np.float32)
    (peak,) = Detector(bank).detect(faint, best=1)
    threshold = odds * peak.confidence / (1 + (odds - 1) * peak.confidence)
    close = odds < keeper.CLOSE_ODDS and not options
    assert start(threshold, **options).outcome(faint) == ("kept" if close else "empty")
    if close:
        (example,) = read_examples(tmp_path / "evidence")
        assert np.array_equal(example.pixels, faint) and not example.boxes
        assert [(r.label, round(r.left), round(r.top)) for r in example.ignored] == ALPHA


def test_a_full_disk_is_counted_and_survived(start, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    outcome = start().outcome
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert outcome(scene(ALPHA)) == "disk_full"
    assert outcome(scene(ALPHA)) == "kept"
    assert len(list((tmp_path / "evidence").iterdir())) == 2


def test_a_stuck_disk_holds_up_no_frame_and_a_brief_object_is_not_lost(
    start, tmp_path, monkeypatch
):
    stuck, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: stuck.set() or freed.wait(120))
    evidence = start()
    assert stuck.wait(120)
    for number in range(40):
        evidence.offer(scene(ALPHA + [("beta", 90, 20)] * (number == 5), seed=number))
    assert evidence.outcomes["busy"] == evidence.outcomes.total() == 40 - backlog.MAX_FRAMES
    freed.set()
    wait_until(lambda: evidence.outcomes.total() == 40)
    (example,) = read_examples(tmp_path / "evidence")
    assert sorted(box.label for box in example.boxes) == ["alpha", "beta"]


def test_the_backlog_is_bounded_in_bytes_and_streams_take_turns(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 400)
    lost = []
    waiting = backlog.Backlog(lost.append)
    for number, key in enumerate("aaaaab"):
        frame, result = SimpleNamespace(nbytes=100), {"detections": []}
        waiting.add(SimpleNamespace(number=number, key=key, frame=frame, result=result))
    assert [snapshot.number for snapshot in (*lost, *iter(waiting.take, None))] == [
        0,
        1,
        2,
        5,
        3,
        4,
    ]


@pytest.mark.parametrize(
    ("folders", "message"), [(["e", "./e"], "is that of 'in0'"), (["file"], "is a file")]
)
def test_a_folder_that_cannot_serve_is_a_config_error(bank_path, tmp_path, folders, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=rf"evidence\.folder: .*{message}"):
        configured(bank_path, tmp_path, *({"evidence": {"folder": name}} for name in folders))


def test_the_daemon_keeps_evidence_only_once_asked_and_counts_every_frame(start_daemon):
    daemon = start_daemon([{"tracking": True}])
    frames, results = daemon.publisher(), daemon.subscriber()
    frames.send(scene(ALPHA))
    receive(results, 1)
    assert daemon.metric("evidence_frames_total") == 0

    daemon.input()["evidence"] = {"folder": "kept/here"}
    assert daemon.reload()
    deep = scene(ALPHA).astype(np.uint16) * 251
    for pixels in (deep, deep + 1, scene()):
        frames.send(pixels, source="north gate")
    daemon.wait_metric("evidence_frames_total", 3)
    for outcome in ("kept", "near_copy", "empty"):
        assert daemon.metric("evidence_frames_total", input="camera", outcome=outcome) == 1
    folder = daemon.folder / "kept" / "here"
    assert daemon.metric("evidence_bytes") == sum(f.stat().st_size for f in folder.iterdir())

    frames.send(scene([("beta", 90, 20)]))
    receive(results, 4)
    assert daemon.stop() == 0
    first, last = read_examples(folder)
    assert "Z-north_gate-" in first.name and np.array_equal(first.pixels, deep)
    assert [(b.label, round(b.left), round(b.top)) for b in first.boxes] == ALPHA
    assert [box.label for box in last.boxes] == ["beta"]
