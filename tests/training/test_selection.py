from types import SimpleNamespace

import pytest

from streamdet.training.selection import _Entry


@pytest.mark.parametrize(("targets", "network_wins"), [(6, True), (600, False)])
def test_a_network_that_trails_a_little_loses_only_on_many_targets(targets, network_wins):
    def standing(merit, finish):
        validation = SimpleNamespace(merit=merit, by_centre=merit, targets=targets)
        return _Entry("", [], 0.5, validation, finish).standing

    assert (standing(0.7, lambda tell: []) > standing(0.75, None)) == network_wins
