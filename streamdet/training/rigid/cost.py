"""How long a frame would take: from counts, since a clock would make training unrepeatable.

The constants are nanoseconds, fitted to profiles on one machine. Only their ratios matter.
"""

import math

import numpy as np

from streamdet.bank import Group, Screening
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.screen import Screen
from streamdet.training.rigid.backgrounds import Background

_WIDTH = 16  # filters that the shortlist scores together; fixed, so that machines choose alike


def frame_cost_ns(
    group: Group,
    turned: TurnedFilters,
    screening: Screening,
    backgrounds: list[Background],
    frame_shape: tuple[int, int],
) -> float:
    """For a frame with two targets on clutter like `backgrounds`. With none, the fixed part."""
    features, min_score = group.features, group.decision.min_score
    count, values = len(turned.filters), turned.filters[0].size
    padded, cells = -(-count // _WIDTH) * _WIDTH, values / screening.reduce**2
    if screening.rank is not None and screening.rank < count:
        # A peak's plateau is searched, and mixing the basis costs in step with peaks too.
        per_peak = 2500 + padded * (0.2 * cells + 2.3 * screening.rank)
    else:
        per_peak = 250 + 0.08 * padded * cells
    per_candidate = 500 + values * (2 if group.verifiers else 0.9)
    # The coarser the screen, the further a filter starts from its peak.
    per_climb, listed = (
        0.14 * values * (1 + screening.reduce),
        min(screening.shortlist or count, count),
    )
    screen = Screen(turned, screening.but(shortlist_margin=1e-3), group.search)
    allowed, floor = np.ones(count, np.bool_), min_score * screening.shortlist_margin

    fixed, varying = 0.25 * math.prod(frame_shape), 0.0
    for scale in group.scales:
        sides = [int(side / features.cell / scale) for side in frame_shape]
        rows, cols = screen.positions(*sides)
        if min(rows, cols) > 0:
            fixed += features.cost * math.prod(sides) * features.pool**2
            fixed += 40_000 + 1.3 * screen.correlator.tiling(rows, cols)[0] + 6 * rows * cols
            fixed += 2 * (per_candidate + listed * per_climb)
        for background in backgrounds:
            planes = background.pyramid().planes(features, scale)
            survey = planes and screen.survey(planes.values, min_score)
            if found := survey and screen.candidates(survey, slice(None), min_score, allowed):
                tried = found.shortlists["score"] > floor
                varying += len(tried) * per_peak + tried[:, 0].sum() * per_candidate
                varying += tried.sum() * per_climb
    return fixed + varying * math.prod(frame_shape) / (
        sum(background.area for background in backgrounds) or 1
    )
