"""Trains one correntropy MACE for each partition.

It is the paper's filter (10), with three departures that suit a bank. V is circulant in two
dimensions, pooled over all classes and loaded with white noise. The kernel's features have their
mean removed. The windows most like a partition's own are constrained to give 0, and a little ridge
softens all the constraints.
"""

import numpy as np
from scipy import fft

from streamdet.bank import Group
from streamdet.detection.verify import HIGHEST, LOWEST, quantise
from streamdet.filters import EigenExpansion
from streamdet.training.choices import Choices
from streamdet.training.families import Family, spread
from streamdet.training.mining import Windows
from streamdet.training.parallel import each
from streamdet.training.partitions import Views
from streamdet.training.stack import Stack

GREY_LEVELS = 64
RIDGE = 0.1  # of the mean diagonal of K_XX
_KERNEL_TOLERANCE = 0.1
_FOOLED, _MOST_ADDED = 0.2, 200  # clutter with a higher output joins a second round
_MOST_POSITIVES, _LEAST_NEGATIVES, _MOST_NEGATIVES = 400, 24, 800


class VerifierDesign:
    """What a group's verifiers share: the feature table and V, from a sample of its windows."""

    def __init__(self, windows: np.ndarray, present: np.ndarray, sigma: float, loading: float):
        expansion = EigenExpansion(sigma, LOWEST, HIGHEST, tolerance=_KERNEL_TOLERANCE)
        self.levels = expansion.phi(np.linspace(LOWEST, HIGHEST, GREY_LEVELS)).T.astype(np.float32)
        weight = present.sum() * windows.shape[1]
        self.levels -= self.features(windows, present).sum(axis=(1, 2, 3, 4))[:, None] / weight
        self.levels = np.ascontiguousarray(self.levels)
        spectra = fft.rfft2(self.features(windows, present))
        power = np.square(np.abs(spectra)).mean(axis=(0, 1, 2))
        self.spectrum = power / power.mean() + loading  # the eigenvalues of V

    def features(self, windows: np.ndarray, present: np.ndarray) -> np.ndarray:
        """φ of standardised windows: (terms, n, channels, rows, cols); zero where absent."""
        grey = np.empty(windows.size, np.uint32)
        quantise(windows.ravel(), GREY_LEVELS, grey)
        features = self.levels.take(grey, axis=1).reshape(-1, *windows.shape)
        return features if present.all() else features * present[:, None]

    def outputs(self, h: np.ndarray, windows: np.ndarray, present: np.ndarray) -> np.ndarray:
        found = np.zeros(len(windows), np.float32)
        for i in range(0, len(windows), 32):  # few enough to stay in the cache
            for term, plane in zip(
                self.features(windows[i : i + 32], present[i : i + 32]), h, strict=True
            ):
                found[i : i + 32] += term.reshape(len(term), -1) @ plane.ravel()
        return found

    def solve(self, windows: np.ndarray, present: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The planes h_r = V⁻¹ Σ_j a_j φ_r(x_j), with a = K_XX⁻¹ `wanted`."""
        cols = windows.shape[-1]
        spectra = fft.rfft2(self.features(windows, present), norm="ortho")
        # By Parseval's theorem; the half spectrum stands for both halves but at its two ends.
        halves = np.where(np.arange(cols // 2 + 1) * 2 % cols == 0, 1, 2)
        root = np.sqrt(halves / self.spectrum).astype(np.float32)
        spectra *= root
        rows = spectra.reshape(len(spectra), len(windows), -1).view(np.float32)
        gram = np.array([term @ term.T for term in rows], np.float64).sum(axis=0)
        gram += np.eye(len(gram)) * (RIDGE * gram.diagonal().mean() + 1e-9)
        weights = np.linalg.solve(gram, wanted).astype(np.float32)
        mixed = (weights @ rows).view(np.complex64).reshape(len(spectra), *spectra.shape[2:])
        h = fft.irfft2(mixed / (root * self.spectrum), s=windows.shape[-2:], norm="ortho")
        return h.astype(np.float32)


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
    design = VerifierDesign(*stack.windows(sample), choices.sigma, choices.loading)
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
        others = foreign[group.settings.partitions[p].label]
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

    verifiers = each(verifier, range(len(views)))
    return Group(group.settings, group.filters, group.masks, design.levels, np.array(verifiers))
