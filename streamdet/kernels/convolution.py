"""A small convolutional network's forward pass, with channels innermost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdet.kernels.jit import inline, kernel
from streamdet.kernels.loops import scratch
from streamdet.kernels.simd import (
    WIDTH,
    filled,
    higher,
    in_strips,
    in_whole_vectors,
    load,
    load_one,
    store,
    whole_vectors,
)

_CHIPS = 4  # at a time; their activations stay in a core's own cache
_FIELDS = ("size", "stride", "pad", "side", "channels", "outputs", "weights", "biases", "values")
# `side` and `channels` are its input's, padding included. The last three are where things start.
_LAYER = np.dtype([(name, "i8") for name in _FIELDS])


class Packed(NamedTuple):
    layers: np.ndarray  # of _LAYER; one more stands for the output
    parameters: np.ndarray
    room: int  # values for all the activations


def pack(
    weights: Sequence[np.ndarray],
    biases: Sequence[np.ndarray],
    strides: Sequence[int],
    pads: Sequence[int],
    side: int,
) -> Packed:
    """`weights` are (size, size, inputs, outputs). A ReLU follows each layer but the last."""
    layers, blocks, at, room, channels = [], [], 0, 0, weights[0].shape[2]
    for kernels, bias, stride, pad in zip(weights, biases, strides, pads, strict=True):
        size, outputs, side = len(kernels), whole_vectors(len(bias)), side + 2 * pad
        kernels = np.pad(kernels, ((0, 0), (0, 0), (0, channels - kernels.shape[2]), (0, 0)))
        blocks += [in_strips(kernels.reshape(-1, len(bias))).ravel(), in_whole_vectors(bias)]
        layers.append((size, stride, pad, side, channels, outputs, at, at + blocks[-2].size, room))
        at += blocks[-2].size + outputs
        room += whole_vectors(_CHIPS * side * side * channels)
        side, channels = (side - size) // stride + 1, outputs
    layers.append((0, 0, 0, side, channels, 0, 0, 0, room))
    room += _CHIPS * side * side * channels
    return Packed(np.array(layers, _LAYER), in_whole_vectors(np.concatenate(blocks)), room)


@inline
def _convolve(
    network: Packed, index: int, chips: int, values: np.ndarray, places: np.ndarray
) -> None:
    """Eight output pixels share each pass over a strip of the weights."""
    layer, after, parameters = network.layers[index], network.layers[index + 1], network.parameters
    side = after.side - 2 * after.pad
    run, pitch = layer.size * layer.channels, layer.side * layer.channels
    least = filled(0 if after.size else -3e38)
    chip = y = x = 0
    while chip < chips:
        for i in range(8):  # past the last pixel, the one before is repeated
            if chip == chips:
                places[0, i], places[1, i] = places[0, i - 1], places[1, i - 1]
                continue
            row = chip * layer.side + y * layer.stride
            places[0, i] = layer.values + row * pitch + x * layer.stride * layer.channels
            row = chip * after.side + y + after.pad
            places[1, i] = after.values + (row * after.side + x + after.pad) * after.channels
            x += 1
            if x == side:
                x, y = 0, y + 1
                if y == side:
                    y, chip = 0, chip + 1
        p0, p1, p2, p3 = places[0, 0], places[0, 1], places[0, 2], places[0, 3]
        p4, p5, p6, p7 = places[0, 4], places[0, 5], places[0, 6], places[0, 7]
        weight = layer.weights
        for first in range(0, layer.outputs, WIDTH):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(parameters, layer.biases + first)
            for row in range(layer.size):
                for at in range(row * pitch, row * pitch + run):
                    h = load(parameters, weight)
                    weight += WIDTH
                    s0 += h * load_one(values, p0 + at)
                    s1 += h * load_one(values, p1 + at)
                    s2 += h * load_one(values, p2 + at)
                    s3 += h * load_one(values, p3 + at)
                    s4 += h * load_one(values, p4 + at)
                    s5 += h * load_one(values, p5 + at)
                    s6 += h * load_one(values, p6 + at)
                    s7 += h * load_one(values, p7 + at)
            for i, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(values, places[1, i] + first, higher(sums, least))


@kernel
def forward(network: Packed, chips: np.ndarray) -> np.ndarray:
    """From (n, side, side, channels) to (n, outputs), the outputs padded to whole vectors."""
    first, last = network.layers[0], network.layers[-1]
    out = np.empty((len(chips), last.channels), np.float32)
    values, places = scratch(network.room), np.empty((2, 8), np.int64)
    for i in range(values.size):
        values[i] = 0
    for start in range(0, len(chips), _CHIPS):
        count = min(_CHIPS, len(chips) - start)
        for n in range(count):
            for r in range(chips.shape[1]):
                at = ((n * first.side + r + first.pad) * first.side + first.pad) * first.channels
                source, target = chips[start + n, r].reshape(-1), values[at:]
                for i in range(source.size):
                    target[i] = source[i]
        for index in range(len(network.layers) - 1):
            _convolve(network, index, count, values, places)
        for n in range(count):
            for i in range(last.channels):
                out[start + n, i] = values[last.values + n * last.channels + i]
    return out
