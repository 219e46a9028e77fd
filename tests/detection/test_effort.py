"""The work on a frame grows with what it finds, and no further."""

import pytest

from streamdet.detection.effort import Budget


@pytest.mark.parametrize(
    ("finds_a_round", "waiting", "ends"),
    [
        (0, 1000, [12]),
        (1, 1000, [12]),  # the one that is allowed for
        (30, 1000, [12, 70, 100]),
        (30, 50, [12, 50]),
        (30, 0, []),
    ],
)
def test_a_budget_hands_out_each_place_once_and_more_for_each_find(finds_a_round, waiting, ends):
    budget, given = Budget(first=10, per_find=2, most=100, waiting=waiting), []
    for which in budget:
        given.append((which.start, which.stop))
        budget.finds += finds_a_round
    assert given == list(zip([0, *ends], ends, strict=False))
    assert budget.done == max(ends, default=0)
