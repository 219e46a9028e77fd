"""What the network learns from: objects and the filters' own peaks, in varied poses and light."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamdet.kernels.chips import standardise_chips
from streamdet.kernels.convolution import forward
from streamdet.kernels.jit import kernel_no_alloc
from streamdet.training.sampling import spread
from streamdet.training.varied.filters import FilterFitter, Peaks, random_places
from streamdet.training.varied.poses import boxes_in_view, in_pixels, jittered, overlaps, upright
from streamdet.training.varied.scenes import SMALLEST
from streamdet.verifiers.network import ANGLE_OUTPUTS, BOX_OUTPUTS, Network, View

_SIDE = 32
# A chip holds this much of its object's size, and a margin in pixels: small objects have no detail
# to lose, and are known by their surroundings.
_CONTEXT, _MARGIN, _MOST_CONTEXT = 1.3, 10, 2.0
_OBJECTS, _PEAKS, _ANYWHERE = 28, 32, 4  # in a batch
BATCH = _OBJECTS + _PEAKS + _ANYWHERE
_WRONG, _RIGHT = 0.25, 0.65  # overlaps between which the wanted score rises from 0 to 1
# How often a peak is drawn follows its last loss, within these bounds. The upper one keeps objects
# that lack a label from taking over.
_LEAST_LOSS, _MOST_LOSS = 0.01, 1.0
_STRETCH = 0.12  # the deviation of the log of a chip's width over its height, halved
# Some chips lose detail, down to what an object of this part of the smallest level's size has.
_BLURRED, _LEAST_DETAIL = 0.4, 0.5
_MIX = 0.5  # at most this much of some clutter's texture is added to a chip
_RESURROUNDED = 0.15  # of the chips, that get other surroundings on one side
_GAIN, _TINT = 0.25, 0.05  # deviations of the logs of brightness, and of each colour's
_GAMMA = 0.25  # the deviation of the log of a tone curve's power
_NOISE = 0.4  # the most that is added, to half of the chips, in units of the view's floor


class Batches(NamedTuple):
    """Each array has a row for each batch, with BATCH samples."""

    chips: np.ndarray
    wanted: np.ndarray  # the network's outputs, with probabilities in place of logits
    weights: np.ndarray  # of each output in the loss


def view_for(fitter: FilterFitter) -> View:
    scenes = fitter.scenes
    targets = spread(scenes.targets(None), 1000)
    poses = upright(targets)
    context = min(_CONTEXT + _MARGIN / float(np.median(targets["size"])), _MOST_CONTEXT)
    chips = scenes.chips(targets["scene"], in_pixels(poses, _SIDE / context), _SIDE)
    return View(
        labels=tuple(scenes.labels),
        size=scenes.sizes.unit,
        smallest=SMALLEST,
        offset=fitter.symmetry.offset,
        side=_SIDE,
        context=context,
        floor=0.5 * float(np.median(chips.std(axis=(1, 2, 3)))) + 1e-6,
        colour=scenes.colour,
        angles=fitter.angles,
    )


class Sampler:
    """Draws batches from the scenes outside `fold`, in which the filters `found` their peaks."""

    def __init__(
        self, fitter: FilterFitter, view: View, fold: int | None, found: Peaks, seed: int
    ) -> None:
        self._scenes, self._symmetry, self._view = fitter.scenes, fitter.symmetry, view
        self._own, self._targets = self._scenes.outside(fold), self._scenes.targets(fold)
        shares = np.bincount(self._targets["label"])[self._targets["label"]] ** -0.5
        self._shares = shares / shares.sum()  # rare classes come up more often
        self._found = self._peaks = found.places
        self._clutter = found.places[found.clutter] if len(found.clutter) else found.places
        ranks = (-found.peaks["logit"]).argsort(kind="stable").argsort()
        self._losses = np.clip(0.02 * len(ranks) / (1 + ranks), 0.1, _MOST_LOSS)
        self._drawn = np.empty((0, _PEAKS), np.int64)
        self._rng = np.random.default_rng(seed)

    def draw(self, count: int) -> Batches:
        rng, view, scenes = self._rng, self._view, self._scenes
        self._drawn = rng.choice(
            len(self._peaks), (count, _PEAKS), p=self._losses / self._losses.sum()
        )
        objects = rng.choice(len(self._targets), (count, _OBJECTS), p=self._shares)
        anywhere = random_places(scenes, self._own, count * _ANYWHERE, rng).reshape(count, -1)
        places = np.hstack([self._peaks[self._drawn], self._targets[objects], anywhere]).ravel()
        # Peaks stay near where they were found. Objects come close, as for a second look, or far.
        looseness = np.tile(np.r_[[0.05] * _PEAKS, np.linspace(0.03, 0.22, BATCH - _PEAKS)], count)
        views = self._symmetry.draw(rng, len(places), places["angle"])
        poses = jittered(places, views, looseness, 1.5 * looseness + 0.04, rng)
        stretch = np.exp(rng.normal(0, _STRETCH, len(places)))
        poses[:, :, :2] *= np.column_stack([stretch, 1 / stretch])[:, None]
        wanted, weights = self._wanted(places, poses, views)
        box = np.s_[:, len(view.labels) : len(view.labels) + BOX_OUTPUTS]
        boxes = np.where(weights[box] > 0, wanted[box], (0, 0, -0.2, -0.2))
        arrays = self._chips(places, poses, boxes), wanted, weights
        standardise_chips(arrays[0], view.floor)
        return Batches(*(a.reshape(count, BATCH, *a.shape[1:]) for a in arrays))

    def learn(self, losses: np.ndarray) -> None:
        """Take in each sample's loss, from the last `draw`."""
        latest = losses[:, :_PEAKS].clip(_LEAST_LOSS, _MOST_LOSS)
        self._losses[self._drawn] = (self._losses[self._drawn] + latest) / 2

    def follow(self, network: Network) -> None:
        """Rank the filters' peaks by the network's errors, and add the boxes that it moves them to.

        A later look sees those, which are the ones most like an object that it can find.
        """
        packed, classes = network.packed(), len(self._view.labels)

        def outputs_at(places: np.ndarray) -> np.ndarray:
            chips = self._cut(places, upright(places))
            standardise_chips(chips, self._view.floor)
            return forward(packed, chips)

        def look(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            outputs = np.vstack(
                [outputs_at(places[i : i + 1000]) for i in range(0, len(places), 1000)]
            )
            wanted, weights = self._wanted(places, upright(places), np.eye(2)[None])
            errors = weights[:, :classes] * np.abs(
                expit(outputs[:, :classes]) - wanted[:, :classes]
            )
            return outputs, errors.max(axis=1)

        outputs, errors = look(self._found)
        likely = np.argsort(-outputs[:, :classes].max(axis=1), kind="stable")[
            : len(outputs) // 4 + 1
        ]
        moved, boxes = (
            self._found[likely],
            outputs[likely, classes : classes + BOX_OUTPUTS].clip(-1, 1),
        )
        moved["x"] += moved["size"] * boxes[:, 0]
        moved["y"] += moved["size"] * boxes[:, 1]
        moved["size"] = np.maximum(moved["size"] * np.exp(boxes[:, 2:].max(axis=1)), SMALLEST)
        self._peaks = np.concatenate([self._found, moved])
        self._losses = (
            np.concatenate([errors, look(moved)[1]]).astype(float).clip(_LEAST_LOSS, _MOST_LOSS)
        )

    def _cut(
        self, places: np.ndarray, poses: np.ndarray, halved: np.ndarray | int = 0
    ) -> np.ndarray:
        view = self._view
        return self._scenes.chips(
            places["scene"], in_pixels(poses, view.side / view.context), view.side, halved
        )

    def _chips(self, places: np.ndarray, poses: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """`boxes` are as the network should give them."""
        rng, view, count = self._rng, self._view, len(places)
        octaves = np.log2(places["size"] / (_LEAST_DETAIL * view.size)).clip(0).astype(int)
        chips = self._cut(places, poses, rng.integers(octaves + 1) * (rng.random(count) < _BLURRED))
        chips = self._through_another_sensor(chips)
        others = self._clutter[rng.integers(len(self._clutter), size=count // 4)]
        others = self._cut(
            others, jittered(others, self._symmetry.draw(rng, len(others)), 0.5, 0.3, rng)
        )
        # Each side's distance from the chip's centre; one side of some chips gets new surroundings.
        reach = np.exp(boxes[:, 2:]) / 2
        edges = np.hstack([reach - boxes[:, :2], reach + boxes[:, :2]]) * (view.side / view.context)
        sides = np.where(rng.random(count) < _RESURROUNDED, rng.integers(4, size=count), -1)
        _mix(chips, others, rng.uniform(-_MIX / 2, _MIX, count).clip(0), sides, edges)
        gains = np.exp(rng.normal(0, _GAIN, (count, 1, 1)))
        if not view.colour:
            return chips * gains[..., None].astype(np.float32)
        saturation = rng.uniform(0.5, 1.3, (count, 1, 1))
        mixing = saturation * np.eye(3) + (1 - saturation) / 3
        mixing *= gains * np.exp(rng.normal(0, _TINT, (count, 1, 3)))
        return (chips.reshape(count, -1, 3) @ mixing.astype(np.float32)).reshape(chips.shape)

    def _through_another_sensor(self, chips: np.ndarray) -> np.ndarray:
        """With another tone curve, which keeps each chip's mean level, and more noise."""
        rng, each = self._rng, (len(chips), 1, 1, 1)
        heights = np.abs(chips)  # a small dark object lies below the frame's dark level
        levels = heights.mean(axis=(1, 2, 3), keepdims=True).clip(0.05)
        powers = np.exp(rng.normal(0, _GAMMA, each)).astype(np.float32)
        chips = np.copysign(levels * (heights / levels) ** powers, chips)
        noise = rng.standard_normal((BATCH, *chips.shape[1:3], 1), np.float32)
        noise = noise[rng.integers(BATCH, size=len(chips))]
        deviations = self._view.floor * rng.uniform(-_NOISE, _NOISE, each).clip(0)
        return chips + noise * deviations.astype(np.float32)

    def _wanted(
        self, places: np.ndarray, poses: np.ndarray, views: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        view, classes = self._view, len(self._view.labels)
        shared, nearest = overlaps(self._scenes, places["scene"], poses)
        most = shared[:, :-1].max(axis=1)
        wanted, weights = np.zeros((2, len(poses), view.outputs), np.float32)
        wanted[:, :classes] = ((shared[:, :-1] - _WRONG) / (_RIGHT - _WRONG)).clip(0, 1)
        weights[:, :classes] = ((shared[:, -1] == 0) | (most > _WRONG))[:, None]
        boxes = boxes_in_view(self._scenes.objects[nearest], poses, view.angles)
        box = np.s_[:, classes : classes + BOX_OUTPUTS]
        wanted[box] = np.column_stack([boxes[:, :2], np.log(boxes[:, 2:4])])
        weights[box] = (most > _WRONG)[:, None] * (2.0, 2.0, 1.0, 1.0)
        if view.angles:
            turn = np.radians(boxes[:, 4:])
            wanted[:, -ANGLE_OUTPUTS:] = np.hstack(
                [f(n * turn) for n in (2, 1) for f in (np.cos, np.sin)]
            )
            weights[:, -ANGLE_OUTPUTS:] = (most > _WRONG)[:, None] * (0.5, 0.5, 0.1, 0.1)
        else:  # the further an upright box was turned off the axes, the less its sides say
            slant = 2 * np.abs(views[:, 0, 0] * views[:, 0, 1])
            weights[:, classes + 2 :] *= (1 - 0.8 * slant)[:, None]
        return wanted, weights


@kernel_no_alloc
def _mix(
    chips: np.ndarray, others: np.ndarray, shares: np.ndarray, sides: np.ndarray, edges: np.ndarray
) -> None:
    """Add another chip's texture to each, and put that chip itself past one of its `edges`.

    `sides` says which: left, top, right, bottom, or -1 for none.
    """
    _, side, _, channels = chips.shape
    for n in range(len(chips)):
        chip, other = chips[n].reshape(-1), others[n % len(others)].reshape(-1)
        mean = np.float32(other.mean())
        # A texture never outshines the chip that it is added to.
        share = np.float32(shares[n] * min(1.5 * chip.std() / (other.std() + 1e-9), 1))
        for i in range(chip.size if share else 0):
            chip[i] += share * (other[i] - mean)
        for i in range(chip.size if sides[n] >= 0 else 0):
            row, col = divmod(i // channels, side)
            along = ((row if sides[n] % 2 else col) - (side - 1) / 2) * (1 if sides[n] > 1 else -1)
            chip[i] += min(max((along - edges[n, sides[n]]) / 2, 0), 1) * (other[i] - chip[i])
