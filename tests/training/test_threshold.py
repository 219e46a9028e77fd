import numpy as np
import pytest

from streamdet.training.calibration import NOTHING, Alarms, choose_threshold
from streamdet.training.expectation import figures

RNG = np.random.default_rng(0)
CLUTTER = Alarms(RNG.normal(-2, 1, 20_000), 1000)


def threshold(targets, rate=None):
    return choose_threshold(targets, [CLUTTER], rate, 1, False)


@pytest.mark.parametrize("rate", [0.02, 0.2, 2])
def test_a_rate_that_is_asked_for_is_met_whatever_it_costs(rate):
    chosen = threshold(RNG.normal(0, 1, 500), rate)
    assert not chosen.balanced and rate / 4 < (CLUTTER.logits > chosen.level).sum() / 1000 < rate


def test_the_default_rate_stays_where_it_costs_little():
    chosen = threshold(RNG.normal(4, 1, 500))
    assert (chosen.balanced, chosen.rate) == (False, 0.05)
    assert (CLUTTER.logits > chosen.level).sum() / 1000 < 0.05


def test_otherwise_misses_are_balanced_against_false_alarms():
    targets = np.append(RNG.normal(0.7, 1, 900), [NOTHING] * 100)

    def f1(level):
        hits = (targets > level).sum()
        return 2 * hits / (1000 + hits + (CLUTTER.logits > level).sum())

    chosen = threshold(targets)
    assert chosen.balanced and chosen.rate > 0.05
    assert f1(chosen.level) > max(map(f1, np.linspace(-2, 3, 100))) - 0.02


def test_the_interval_is_wilsons_and_widens_when_targets_share_their_fate():
    apart = figures(np.array([[1, 1]] * 40 + [[0, 1]] * 10))["interval"]
    assert apart == pytest.approx([0.6696, 0.8876], abs=0.002)
    together = figures(np.array([[10, 10]] * 4 + [[0, 10]]))["interval"]
    assert together[0] < 0.4 and together[1] > 0.95


def test_a_few_held_out_targets_cannot_take_a_network_far_from_even_odds():
    hard = [Alarms(np.array([2.5, 0, -1, -2.0]), 7)]

    def chosen(count, rate=None):
        return choose_threshold(np.linspace(3, 6, count), hard, rate, 1, False, true_odds=True)

    assert 0 < chosen(7).level < 1 and chosen(7).balanced and chosen(7).rate > 0.1
    assert chosen(700).level > 2.5 and chosen(7, rate=0.05).level > 2.5
