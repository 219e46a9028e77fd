"""Chooses the windows from which each partition's correntropy MACE learns."""

import numpy as np

from streamdet.bank import Group
from streamdet.filters.correntropy_bank import ConstrainedDesign
from streamdet.training.choices import Choices
from streamdet.training.parallel import each
from streamdet.training.rigid.families import Family
from streamdet.training.rigid.mining import Windows
from streamdet.training.rigid.partitions import Views
from streamdet.training.rigid.stack import Stack
from streamdet.training.sampling import spread
from streamdet.verifiers.correntropy import Correntropy, Solutions

_FOOLED, _MOST_ADDED = 0.2, 200  # clutter with a higher output joins a second round
_MOST_POSITIVES, _LEAST_NEGATIVES, _MOST_NEGATIVES = 400, 24, 800


def with_verifiers(
    group: Group,
    family: Family,
    stack: Stack,
    views: list[Views],
    usable: np.ndarray,
    mined: Windows,
    choices: Choices,
) -> Group:
    """`mined` holds standardised clutter windows that the filters answer to, and their cells."""
    sample = spread(np.concatenate([part.members for part in views]), 200)
    design = ConstrainedDesign(*stack.windows(sample), choices.sigma, choices.loading)
    filters = group.filters.reshape(len(views), -1)
    pool = np.flatnonzero(usable)
    like_chips = np.concatenate(
        [
            stack.windows(some)[0].reshape(len(some), -1) @ filters.T
            for some in np.array_split(pool, len(pool) // 500 + 1)
        ]
    )
    like_mined = mined[0].reshape(len(mined[0]), filters.shape[1]) @ filters.T
    claims = np.argsort(-like_mined, axis=1, kind="stable")[:, :2]  # the partitions likest to each
    foreign = {label: family.labels[pool] != label for label in family.classes}

    def verifier(p: int) -> np.ndarray:
        part, mask = views[p], group.masks[p]
        own = spread(np.arange(len(part.members)), _MOST_POSITIVES)
        quota = int(np.clip(3 * len(own), _LEAST_NEGATIVES, _MOST_NEGATIVES))
        others = foreign[group.partitions[p].label]
        rivals = pool[others][np.argsort(-like_chips[others, p], kind="stable")[:quota]]
        hard = np.argsort(-like_mined[:, p], kind="stable")[: 2 * quota - len(rivals) * 3 // 2]
        chips = np.concatenate([part.members[own], rivals])
        shifts = np.concatenate([part.shifts[own], stack.best_shifts(rivals, group.filters[[p]])])
        windows, present = stack.windows(chips, shifts, mask)

        def solve(negatives: np.ndarray) -> np.ndarray:
            wanted = np.arange(len(chips) + len(negatives)) < len(own)
            every = np.concatenate([windows, mined[0][negatives]])
            cells = np.concatenate([present, mined[1][negatives] & mask])
            return design.solve(every, cells, wanted.astype(float)) * mask

        # Likeness to the filter is a poor guide to what fools the verifier, so ask the verifier.
        h = solve(hard)
        rest = np.setdiff1d(np.flatnonzero((claims == p).any(axis=1)), hard)
        outputs = design.outputs(h, mined[0][rest], mined[1][rest])
        worst = np.argsort(-outputs, kind="stable")[: min(_MOST_ADDED, (outputs > _FOOLED).sum())]
        return solve(np.concatenate([hard, rest[worst]])) if len(worst) else h

    fitted = Correntropy.fit(Solutions(design, each(verifier, range(len(views)))))
    return group.but(verifiers=(fitted,), decision=group.decision.but(weights=(1.0, 0.5)))
