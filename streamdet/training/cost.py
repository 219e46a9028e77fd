"""How long a frame would take: from counts, since a clock would make training unrepeatable.

The constants are nanoseconds, fitted to profiles on one machine. Only their ratios matter.
"""

import math

import numpy as np

from streamdet.bank import Group, Screening
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.screen import Screen
from streamdet.training.scenery import Tile

_LANES = 16  # filters that the shortlist scores together; fixed, so that machines choose alike
_PER_PIXEL = {
    "intensity": 0.3,
    "root": 0.5,
    "log": 0.6,
    "contrast": 2,
    "colour": 2.5,
    "gradient": 3,
}


def frame_cost_ns(
    group: Group,
    turned: TurnedFilters,
    screening: Screening,
    tiles: list[Tile],
    frame_shape: tuple[int, int],
) -> float:
    """For a frame with two targets on ground like `tiles`. With no tiles, the fixed part."""
    recipe, min_score = group.settings.recipe, group.settings.decision.min_score
    count, values = len(turned.filters), turned.filters[0].size
    lanes, cells = -(-count // _LANES) * _LANES, values / screening.reduce**2
    if screening.rank is not None and screening.rank < count:
        # The ground around a peak is searched, and mixing the basis costs in step with peaks too.
        per_peak = 2500 + lanes * (0.2 * cells + 2.3 * screening.rank)
    else:
        per_peak = 250 + 0.08 * lanes * cells
    per_candidate = 500 + values * (0.9 if group.levels is None else 2)
    # The coarser the screen, the further a filter starts from its peak.
    per_climb, listed = (
        0.14 * values * (1 + screening.reduce),
        min(screening.shortlist or count, count),
    )
    screen = Screen(turned, screening.model_copy(update={"shortlist_margin": 1e-3}))
    allowed, floor = np.ones(count, np.bool_), min_score * screening.shortlist_margin

    fixed, varying = 0.25 * math.prod(frame_shape), 0.0
    for scale in group.settings.scales:
        sides = [int(side / recipe.cell / scale) for side in frame_shape]
        rows, cols = screen.positions(*sides)
        if min(rows, cols) > 0:
            fixed += _PER_PIXEL[recipe.kind] * math.prod(sides) * recipe.pool**2
            fixed += 40_000 + 1.3 * screen.correlator.tiling(rows, cols)[0] + 6 * rows * cols
            fixed += 2 * (per_candidate + listed * per_climb)
        for tile in tiles:
            features = tile.picture().features(recipe, scale)
            if found := features and screen.candidates(features.planes, min_score, None, allowed):
                tried = found.shortlists[..., 3] > floor
                varying += len(tried) * per_peak + tried[:, 0].sum() * per_candidate
                varying += tried.sum() * per_climb
    return fixed + varying * math.prod(frame_shape) / (sum(tile.area for tile in tiles) or 1)
