"""Held-out targets that a thorough search accepts, for trying a screen on."""

from collections.abc import Iterator

import numpy as np

from streamdet.bank import Group, Screening
from streamdet.detection.poses import turn_filters
from streamdet.detection.search import GroupSearch
from streamdet.detection.suppress import suppress
from streamdet.features.pyramid import Pyramid
from streamdet.peaks import Wanted
from streamdet.training.parallel import each
from streamdet.training.rigid.evidence import at_target
from streamdet.training.rigid.samples import Sample

_MOST_CANDIDATES = 16  # at each scale of a sample; it spares a loose screen the faintest


class Trials:
    """`samples` are new to `group`, whose threshold is the logit `level`."""

    def __init__(
        self, group: Group, level: float, samples: list[Sample], thorough: Screening
    ) -> None:
        self.group, self.turned, self._level = group, turn_filters(group), level
        search = GroupSearch(group.but(screening=thorough), self.turned)
        pictures = [(sample, sample.pyramid()) for sample in samples]
        answers = each(lambda trial: (*trial, _best_peak(search, *trial)), pictures)
        # The closest calls come first, so that a poor screen fails at once.
        self.wanted = sorted(
            (
                (sample, pyramid, peak)
                for sample, pyramid, peak in answers
                if peak is not None and peak["logit"] >= level
            ),
            key=lambda answer: answer[2]["logit"],
        )

    def repeat(self, screening: Screening) -> Iterator[np.void | None]:
        """The peak at each wanted target with `screening`, or None where the target is lost."""
        search = GroupSearch(self.group.but(screening=screening), self.turned)
        for start in range(0, len(self.wanted), 50):
            some = self.wanted[start : start + 50]
            found = each(lambda wanted: _best_peak(search, *wanted[:2]), some)
            for (*_, exact), peak in zip(some, found, strict=True):
                yield peak if peak is not None and self._agree(peak, exact) else None

    def _agree(self, peak: np.void, exact: np.void) -> bool:
        """A peak that is much weaker counts as lost too, since a closer call would have been."""
        partitions, level = self.group.partitions, self._level
        named = partitions[peak["partition"]].label == partitions[exact["partition"]].label
        return named and peak["logit"] - level >= 0.4 * (exact["logit"] - level) - 0.1


def _best_peak(search: GroupSearch, sample: Sample, pyramid: Pyramid) -> np.void | None:
    peaks = search.find(pyramid, Wanted(search.group.decision.min_score, _MOST_CANDIDATES))
    peaks = peaks[at_target(peaks, sample)]
    best = suppress(peaks, pyramid.shape, limit=1)
    if not len(best):
        return None
    # Several candidates may climb to one peak, and the likeliest of them is enough.
    twins = peaks[np.abs(peaks["logit"] - best["logit"]) < 1e-3]
    for field in ("screen_score", "shortlist_score"):
        best[field] = twins[field].max()
    return best[0]
