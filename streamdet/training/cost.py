"""How long a frame would take: from counts, since a clock would make training unrepeatable.

The constants are nanoseconds, fitted to profiles on one machine. Only their ratios matter.
"""

import math

import numpy as np

from streamdet.bank import Group, Screening
from streamdet.detection.poses import TurnedFilters
from streamdet.detection.screen import Screen
from streamdet.training.scenery import Tile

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
    terms = 0 if group.levels is None else len(group.levels)
    # Mixing the basis costs in step with the number of peaks too.
    per_peak = 2000 + count * (0.3 * values / screening.reduce**2 + 2.3 * (screening.rank or 0))
    per_survivor = 5000 + values * (0.4 * min(screening.shortlist or count, count) + 0.5 * terms)
    screen = Screen(turned, screening.model_copy(update={"shortlist_margin": 1e-3, "shortlist": 1}))
    allowed = np.ones(count, np.bool_)

    fixed, varying = 0.25 * math.prod(frame_shape), 0.0
    for scale in group.settings.scales:
        cells = [int(side / recipe.cell / scale) for side in frame_shape]
        rows, cols = screen.positions(*cells)
        if min(rows, cols) > 0:
            fixed += _PER_PIXEL[recipe.kind] * math.prod(cells) * recipe.pool**2
            fixed += (
                1.3 * screen.correlator.tiling(rows, cols)[0] + 6 * rows * cols + 2 * per_survivor
            )
        for tile in tiles:
            features = tile.picture().features(recipe, scale)
            if found := features and screen.candidates(features.planes, min_score, None, allowed):
                survivors = (found.scores[:, 1] > min_score * screening.shortlist_margin).sum()
                varying += len(found.scores) * per_peak + survivors * per_survivor
    return fixed + varying * math.prod(frame_shape) / (sum(tile.area for tile in tiles) or 1)
