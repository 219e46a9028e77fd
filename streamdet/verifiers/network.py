"""A small convolutional network as the last verifier. It names the class and corrects the box.

It sees a square chip around a peak. Its outputs are a logit for each class; the box's centre, in
units of the peak's size; the logs of its width and height in those units; and, if it gives angles,
the cosine and sine of twice the angle, then of the angle itself.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from streamdet.features.pyramid import Pyramid
from streamdet.kernels.boxes import survivors
from streamdet.kernels.chips import cut_chips, octave_for, standardise_chips
from streamdet.kernels.convolution import Packed, forward, pack
from streamdet.kernels.jit import inline, kernel, kernel_no_alloc
from streamdet.parts import Floats, Part, require_shape
from streamdet.peaks import pick
from streamdet.verifiers.protocol import Scorer, Verifier, Windows

BOX_OUTPUTS, ANGLE_OUTPUTS = 4, 4
_MOST_CHANNELS = 4096
_CLASS = np.dtype([("partition", "i8"), ("low", "f8"), ("high", "f8"), ("slope", "f8")])


class Layer(Part):
    weights: Floats  # (size, size, inputs, outputs)
    biases: Floats
    stride: int = Field(ge=1, le=8)
    pad: int = Field(ge=0, le=4)


class View(Part):
    """What the network is shown, and what it is asked."""

    labels: tuple[str, ...] = Field(min_length=1)
    size: float = Field(gt=0, le=1e4)  # an object's longer side at scale 1, in pixels
    smallest: float = Field(gt=0, le=1e4)  # the size that any smaller object counts as
    offset: tuple[float, float]  # pixels from an object's centre to that of the box reported
    side: int = Field(ge=4, le=128)  # of a chip, in its own pixels
    context: float = Field(ge=1, le=8)  # a chip's side over the object's longer side
    floor: float = Field(gt=0)  # added to a chip's spread before dividing by it
    colour: bool
    angles: bool

    @property
    def channels(self) -> int:
        return 3 if self.colour else 1

    @property
    def outputs(self) -> int:
        return len(self.labels) + BOX_OUTPUTS + ANGLE_OUTPUTS * self.angles


class Look(Part):
    """One pass over the peaks, each at the box that the passes before left it."""

    network: int = Field(default=0, ge=0)
    mirror: bool = False
    flip: bool = False
    least_logit: float = -1e9  # lower peaks are left as they are
    spacing: float = Field(default=1.0, gt=0, le=1)  # a better one overlaps by more: it is dropped
    share: float = Field(default=1.0, gt=0, le=1)  # of the logits and the box; the rest stays


class SizePrior(Part):
    """A class's logit falls by `slope` for each octave that a box lies outside its sizes."""

    low: float = Field(gt=0)  # of the longer side, in pixels
    high: float = Field(gt=0)
    slope: float = Field(ge=0)


class Learnt(NamedTuple):
    view: View
    networks: Sequence[Sequence[Layer]]


class Network(Verifier):
    kind: str = "network"
    view: View
    # Each is a list of layers. They are trained alike, from different starts.
    networks: tuple[Annotated[tuple[Layer, ...], Field(min_length=1, max_length=32)], ...] = Field(
        min_length=1, max_length=8
    )
    looks: tuple[Look, ...] = Field(default=(Look(),), min_length=1, max_length=8)
    priors: tuple[SizePrior, ...] = ()  # for each label, or for none
    localises = True
    gives_odds = True

    @property
    def colour(self) -> bool:
        return self.view.colour

    @property
    def turns(self) -> bool:
        return self.view.angles

    @property
    def reach(self) -> float:
        return self.view.size * self.view.context

    @classmethod
    def fit(cls, samples: Learnt) -> Self:
        """Gradient descent is in `training.varied.descent`, so that detecting imports no JAX."""
        return cls(view=samples.view, networks=tuple(map(tuple, samples.networks)))

    def _check_layers(self, layers: Sequence[Layer]) -> None:
        side, channels = self.view.side, self.view.channels
        for layer in layers:
            require_shape("a layer's biases", layer.biases, None)
            size, outputs = len(layer.weights), len(layer.biases)
            require_shape("a layer's weights", layer.weights, None, size, channels, outputs)
            side, channels = (side + 2 * layer.pad - size) // layer.stride + 1, outputs
            if side < 1 or channels > _MOST_CHANNELS:
                break
        if (side, channels) != (1, self.view.outputs) or channels > _MOST_CHANNELS:
            raise ValueError("its network's layers do not lead from a chip to its outputs")

    def check(self, windows: Windows) -> None:
        for layers in self.networks:
            self._check_layers(layers)
        if max(look.network for look in self.looks) >= len(self.networks):
            raise ValueError("a look names a network that it lacks")
        if not set(self.view.labels) <= set(windows.labels):
            raise ValueError("its network knows a label that no filter has")
        if len(self.priors) not in (0, len(self.view.labels)):
            raise ValueError("its network's size priors do not match its labels")

    def packed(self, index: int = 0) -> Packed:
        layers = self.networks[index]
        fields = ([getattr(layer, name) for layer in layers] for name in Layer.model_fields)
        weights, biases, strides, pads = fields
        return pack(weights, biases, strides, pads, self.view.side)

    def scorer(self, windows: Windows) -> Scorer:
        view, networks = self.view, [self.packed(i) for i in range(len(self.networks))]
        partitions = [windows.labels.index(label) for label in view.labels]
        priors = [(p.low, p.high, p.slope) for p in self.priors] or [(1, 1, 0)] * len(partitions)
        classes = np.array(
            [(p, *prior) for p, prior in zip(partitions, priors, strict=True)], _CLASS
        )
        sizes, step = (view.smallest, view.size), view.size * view.context / view.side

        def score(pyramid: Pyramid, peaks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            logits, best = np.zeros((len(chosen), len(classes))), np.zeros(len(chosen))
            frame = float(pyramid.shape[0]), float(pyramid.shape[1])
            for look in self.looks:
                signs = 1.0 - 2 * look.mirror, 1.0 - 2 * look.flip
                if len(which := np.flatnonzero(best >= look.least_logit)) > 1 > look.spacing:
                    which = _distinct(peaks, chosen, which, best, frame, look.spacing)
                if not len(which):
                    break
                poses = _poses(peaks, chosen[which], step, signs)
                outputs = forward(networks[look.network], self.chips(pyramid, poses))
                _correct_boxes(
                    peaks,
                    chosen[which],
                    outputs,
                    len(classes),
                    signs,
                    look.share,
                    sizes,
                    view.angles,
                    frame,
                )
                _name(peaks, chosen, which, outputs, look.share, classes, view.size, logits, best)
            peaks["x"][chosen] += view.offset[0]
            peaks["y"][chosen] += view.offset[1]
            return best

        return score

    def chips(self, pyramid: Pyramid, poses: np.ndarray) -> np.ndarray:
        view = self.view
        chips = np.empty((len(poses), view.side, view.side, view.channels), np.float32)
        octaves = octave_for(np.abs(poses[:, 0, 0]) / pyramid.unit)
        for octave in set(octaves.tolist()):
            image, unit = np.atleast_3d(pyramid.octave(octave)), float(pyramid.unit << octave)
            cut_chips(image, unit, poses, octaves == octave, chips)
        standardise_chips(chips, view.floor)
        return chips


def _distinct(
    peaks: np.ndarray,
    chosen: np.ndarray,
    which: np.ndarray,
    best: np.ndarray,
    frame: tuple[float, float],
    spacing: float,
) -> np.ndarray:
    """Several peaks often move to one object. All but the `best` of them are rejected."""
    which = which[(-best[which]).argsort(kind="stable")]
    kept = which[survivors(pick(peaks, chosen[which]), frame, spacing)]
    best[which], best[kept] = -np.inf, best[kept]
    return kept


@kernel
def _poses(
    peaks: np.ndarray, chosen: np.ndarray, step: float, signs: tuple[float, float]
) -> np.ndarray:
    poses = np.zeros((len(chosen), 2, 3))
    for i in range(len(chosen)):
        peak, pose = peaks[chosen[i]], poses[i]
        pose[0, 0], pose[1, 1] = signs[0] * step * peak.scale, signs[1] * step * peak.scale
        pose[0, 2], pose[1, 2] = peak.x, peak.y
    return poses


@inline
def _within(value: float, low: float, high: float) -> float:
    return min(value, high) if value > low else low  # NaN too


@kernel_no_alloc
def _correct_boxes(
    peaks: np.ndarray,
    chosen: np.ndarray,
    outputs: np.ndarray,
    classes: int,
    signs: tuple[float, float],
    share: float,
    sizes: tuple[float, float],
    angles: bool,
    frame: tuple[float, float],
) -> None:
    (smallest, size), (right, down) = sizes, signs
    for i in range(len(chosen)):
        peak, box = peaks[chosen[i]], outputs[i, classes:]
        unit = size * peak.scale
        peak.x = _within(
            peak.x + share * unit * right * _within(box[0], -1, 1), -0.5, frame[1] - 0.5
        )
        peak.y = _within(
            peak.y + share * unit * down * _within(box[1], -1, 1), -0.5, frame[0] - 0.5
        )
        peak.width += share * (unit * np.exp(_within(box[2], -4, 1)) - peak.width)
        peak.height += share * (unit * np.exp(_within(box[3], -4, 1)) - peak.height)
        peak.scale = max(peak.width, peak.height, smallest) / size
        if angles:
            axis = np.arctan2(right * down * box[5], box[4]) / 2
            backwards = np.cos(axis) * right * box[6] + np.sin(axis) * down * box[7] < 0
            peak.angle = _within((np.degrees(axis) + 180 * backwards + 360) % 360, 0, 360)


@kernel_no_alloc
def _name(
    peaks: np.ndarray,
    chosen: np.ndarray,
    which: np.ndarray,
    outputs: np.ndarray,
    share: float,
    classes: np.ndarray,
    size: float,
    logits: np.ndarray,
    best: np.ndarray,
) -> None:
    """Blend `outputs` into the `logits`, and give each peak its `best` class."""
    for n in range(len(which)):
        i = which[n]
        peak, best[i] = peaks[chosen[i]], -np.inf
        for k in range(len(classes)):
            logits[i, k] += share * (outputs[n, k] - logits[i, k])
            own, side = classes[k], size * peak.scale
            logit = logits[i, k] - own.slope * np.log2(max(own.low / side, side / own.high, 1))
            if logit > best[i]:
                peak.partition, best[i] = own.partition, logit
