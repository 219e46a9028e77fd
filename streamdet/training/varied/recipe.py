"""Builds one group for all the classes: first with filters alone, then with a network too."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from threading import Event
from typing import Any

import numpy as np

from streamdet.bank import Group
from streamdet.training.collect import PICTURE_FOLDS, Collection
from streamdet.training.parallel import each
from streamdet.training.recipe import Options, Tell, Trained
from streamdet.training.sampling import spread
from streamdet.training.varied.batches import Sampler, view_for
from streamdet.training.varied.filters import WINDOW, FilterFitter
from streamdet.training.varied.floors import MOST_PEAKS, choose_floors
from streamdet.training.varied.scenes import Scenes
from streamdet.verifiers.network import Look, Network

_PINS = {"features", "partitions", "sigma", "verifier"}
_MOST_FRAMES = 60  # of each fold, that set the floors
_STEPS_AN_OBJECT, _LEAST_STEPS, _MOST_STEPS = 20, 1000, 6000
_RATE = 5e-3
# The finished networks go on from those that held pictures out, which keeps their logits alike.
_LAST_STEPS, _LAST_RATE = 0.4, 0.4
_SAME_OBJECT = 0.7  # overlap of two corrected boxes, from which only the better is looked at again


def suits(collection: Collection, options: Options) -> bool:
    """It gives no aspect, and most pins are settings of the rigid recipe."""
    aspects = all(chip.box.aspect is not None for chip in collection.chips)
    kind = options.pins.get("features")
    return kind == "channels" or (kind is None and set(options.pins) <= _PINS and not aspects)


class VariedRecipe:
    def __init__(self, collection: Collection, labels: list[str], options: Options) -> None:
        self._collection, self._options = collection, options
        self._scenes = scenes = Scenes(collection.pictures, labels, options.scales)
        self._fitter = fitter = FilterFitter(scenes, options)
        groups = {fold: fitter.fit(fold) for fold in (*range(PICTURE_FOLDS), None)}
        held_out = []
        for fold in range(PICTURE_FOLDS - 1):
            own = spread(np.flatnonzero(scenes.folds == fold), _MOST_FRAMES)
            held_out += fitter.peaks(groups[fold], own, 3 * MOST_PEAKS, by_score=True)
        decision, self._gate = choose_floors(held_out, scenes, len(groups[None].verifiers))
        self._groups = {fold: group.but(decision=decision) for fold, group in groups.items()}
        self.filters = self._trained(self._groups)

    def with_network(
        self, folds: Sequence[int], tell: Tell
    ) -> tuple[Trained, Callable[[Tell], Trained]]:
        """With a network that holds out each of `folds`; and how to finish them on all."""
        tell("training the networks", 0)
        from streamdet.training.varied import descent  # JAX is slow to import

        fitter, scenes, view = self._fitter, self._scenes, view_for(self._fitter)
        steps = int(
            np.clip(_STEPS_AN_OBJECT * len(scenes.targets(None)), _LEAST_STEPS, _MOST_STEPS)
        )

        def learn(
            starts: list[descent.State],
            held_out: Sequence[int | None],
            tell: Callable[[float], None],
        ) -> list[descent.State]:
            found = {
                fold: fitter.find(self._groups[fold], scenes.outside(fold))
                for fold in set(held_out)
            }
            last = held_out[0] is None
            cycle = (round(_LAST_STEPS * steps), _LAST_RATE * _RATE) if last else (steps, _RATE)
            done, abandoned = [0.0] * len(starts), Event()

            def one(i: int) -> descent.State:
                def told(part: float) -> None:
                    if abandoned.is_set():
                        raise InterruptedError
                    done[i] = part
                    tell(fmean(done))

                sampler = Sampler(fitter, view, held_out[i], found[held_out[i]], seed=2 * i + last)
                return descent.descend(starts[i], view, sampler, *cycle, told)

            try:
                return each(one, range(len(starts)))
            finally:
                abandoned.set()  # or after Ctrl-C the threads would train on for minutes

        fresh = [descent.new_state(view, seed) for seed in range(len(folds))]
        states = learn(fresh, folds, partial(tell, "training the networks"))
        groups: dict[int | None, Group] = {
            fold: self._verified(fold, descent.as_verifier([state], view))
            for fold, state in zip(folds, states, strict=True)
        }

        def finish(tell: Tell) -> Trained:
            last = learn(states, [None] * len(states), partial(tell, "training on every picture"))
            return self._trained(
                groups | {None: self._verified(None, descent.as_verifier(last, view))}
            )

        return self._trained(groups | {None: groups[folds[0]]}), finish

    def _verified(self, fold: int | None, network: Network) -> Group:
        group, symmetry = self._groups[fold], self._fitter.symmetry
        # Another network, or a look from another side, errs in other ways: their mean errs less.
        mirror, flip, other = symmetry.mirror, symmetry.flip, len(network.networks) - 1
        later = partial(Look, mirror=mirror, spacing=_SAME_OBJECT)
        looks = [Look(), later(network=other, flip=flip, least_logit=-3, share=0.65)]
        if mirror or flip or other:
            looks.append(later(flip=flip and not mirror, least_logit=-1.5, share=0.4))
        network = network.but(looks=looks, priors=self._scenes.sizes.priors)
        weights = (*[0.0] * len(group.decision.weights), 1.0)
        decision = group.decision.but(weights=weights, bias=0, gate=self._gate, borderline=0)
        return group.but(verifiers=(*group.verifiers, network), decision=decision)

    def _trained(self, groups: dict[int | None, Group]) -> Trained:
        group, scenes, chips = groups[None], self._scenes, self._collection.chips
        counts = {name: sum(chip.box.label == name for chip in chips) for name in scenes.labels}
        sizes = [scenes.sizes.unit * scale for scale in group.scales]
        shade = f"{'colour' if scenes.colour else 'grey'}; cell {group.features.cell} px"
        kinds = {"correntropy": "correntropy MACE", "network": "a network"}
        report: dict[str, Any] = {"labels": counts, "confusers": len(chips) - sum(counts.values())}
        report["facts"] = [
            [
                "Features",
                f"{group.features.channels} coarse channels, {shade}",
            ],
            ["Filters", f"{len(group.partitions)} MACH of {WINDOW}×{WINDOW} cells, not normalised"],
            ["Verifier", ", then ".join(kinds[v.kind] for v in group.verifiers) or "none"],
            ["Examples", str(self._fitter.symmetry)],
            ["Sizes", f"{sizes[0]:.0f} to {sizes[-1]:.0f} px in {len(sizes)} steps"],
            ["Pinned", ", ".join(sorted(self._options.pins)) or "nothing"],
        ]
        if (used := len(scenes.pictures)) < (read := len(self._collection.fingerprints)):
            report["facts"].append(
                ["Pictures", f"{used} of {read}, evenly spaced: the most that fit"]
            )
        held_out = {fold: each for fold, each in groups.items() if fold is not None}
        return Trained(group, 0.0, report, held_out)
