import numpy as np
import pytest

from streamdet.peaks import PEAK
from streamdet.training.rigid.evidence import AS_SEEN, Evidence, TargetPeaks
from streamdet.training.rigid.scoring import Scored


def peaks(rng, count, score, correntropy):
    found = np.zeros(count, PEAK)
    found["score"], found["verifier_scores"][:, 0] = rng.normal(
        (score, correntropy), 0.02, (count, 2)
    ).T
    return found


def evidence(targets, clutter):
    none, source = np.zeros(0, PEAK), ("clutter", AS_SEEN)
    targets = [TargetPeaks(own, none, none, np.zeros(0), np.nan) for own in targets]
    return Evidence(targets, clutter={source: clutter}, areas={source: 1e8})


def test_the_confidence_rejects_two_kinds_of_clutter_at_once():
    """One kind fools the filter and the other the verifier. Either alone fills the hardest few."""
    rng = np.random.default_rng(0)
    targets = [peaks(rng, 1, 0.75, 0.55) for _ in range(100)]
    scored = Scored(evidence(targets, [peaks(rng, 500, 0.85, 0.1), peaks(rng, 500, 0.5, 0.65)]))
    (clutter,) = scored.clutter.values()
    assert scored.own.min() > clutter.max()


def test_a_target_that_also_passes_with_a_high_score_does_not_lower_the_floor():
    rng = np.random.default_rng(1)
    clutter = [peaks(rng, 500, 0.7, 0)]
    plain = [peaks(rng, 1, 0.8, 0.6) for _ in range(100)]
    twice = [np.concatenate([own, peaks(rng, 1, 0.5, 1.2)]) for own in plain[:10]] + plain[10:]
    floors = [
        Scored(evidence(targets, clutter)).calibrate(0.05, 1e5).decision.min_score
        for targets in (plain, twice)
    ]
    assert floors[1] == pytest.approx(floors[0], abs=0.02)
