"""FFTW's plans are made before the first frame, and never while its wisdom is read."""

from concurrent.futures import ThreadPoolExecutor

import pyfftw

from streamdet import Detector
from streamdet.detection import plans
from tests import scenes


def test_after_warm_up_no_size_of_frame_needs_a_plan(bank, monkeypatch):
    def new_plans():
        (detector := Detector(bank)).warm_up()
        made, real = [], pyfftw.FFTW
        monkeypatch.setattr(pyfftw, "FFTW", lambda *a, **k: made.append(a) or real(*a, **k))
        for rows in range(60, 1100, 130):
            assert len(detector.detect(scenes.scene([("alpha", 9, 9)], (rows, rows + 70)))) == 1
        return made

    with ThreadPoolExecutor(1) as fresh:  # plans belong to a thread
        assert fresh.submit(new_plans).result() == []


def test_planning_and_wisdom_share_a_lock(monkeypatch):
    held = []
    for name in ("FFTW", "export_wisdom", "import_wisdom"):
        monkeypatch.setattr(
            pyfftw, name, lambda *_, **__: held.append(plans._planner.locked()) or ()
        )
    plans.Transform(32, 1, True, 32).plans()
    plans.import_wisdom(plans.export_wisdom())
    assert held == [True] * 3
