"""A small convolutional network's forward pass, with channels innermost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdet.kernels.jit import kernel
from streamdet.kernels.loops import scratch
from streamdet.kernels.products import BATCH, STRIP, as_weights, products
from streamdet.kernels.simd import in_whole_vectors

_CHIPS = BATCH // 2  # at a time; their activations stay in a core's own cache
# Where its parts start in each array of `Packed`. They end where the next layer's start.
_LAYER = np.dtype([(name, "i8") for name in ("weights", "cells", "pixels")])


class Packed(NamedTuple):
    """Places are in one array of all the layers' activations, for _CHIPS chips."""

    layers: np.ndarray  # of _LAYER, and one more for the end
    weights: np.ndarray
    cells: np.ndarray  # where a window's values lie, from its first
    starts: np.ndarray  # each output pixel's window, chip after chip
    ends: np.ndarray  # each output pixel's own place
    lines: np.ndarray  # (_CHIPS, side): where each row of each chip goes
    results: np.ndarray  # (_CHIPS, outputs): where each output is left
    room: int


def pack(
    weights: Sequence[np.ndarray],
    biases: Sequence[np.ndarray],
    strides: Sequence[int],
    pads: Sequence[int],
    side: int,
) -> Packed:
    """`weights` are (size, size, inputs, outputs). A ReLU follows each layer but the last."""
    room = 0

    def new_plane(side: int, pad: int, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The place of each pixel's first channel: with the padding, and without."""
        nonlocal room
        count = _CHIPS * (side + 2 * pad) ** 2
        places = room + depth * np.arange(count).reshape(_CHIPS, side + 2 * pad, -1)
        room += count * depth + -(count * depth) % STRIP
        return places, places[:, pad : pad + side, pad : pad + side]

    padded, pixels = new_plane(side, pads[0], weights[0].shape[2])
    lines, parts = pixels[..., 0].copy(), []
    for kernels, bias, stride, pad in zip(weights, biases, strides, (*pads[1:], 0), strict=True):
        size, own = len(kernels), as_weights(kernels.reshape(-1, len(bias)), bias)
        cells = (padded[0, :size, :size, None] - padded[0, 0, 0]) + np.arange(kernels.shape[2])
        within = np.s_[: padded.shape[1] - size + 1 : stride]
        starts = padded[:, within, within]
        padded, pixels = new_plane(starts.shape[1], pad, len(own) * STRIP)
        # The last pixel is repeated, to fill a batch.
        places = (np.pad(each.ravel(), (0, BATCH), "edge") for each in (starts, pixels))
        parts.append((own.ravel(), cells.ravel(), *places))
    firsts = np.cumsum([(0, 0, 0), *([each.size for each in part[:3]] for part in parts)], axis=0)
    flat, cells, starts, ends = map(np.concatenate, zip(*parts, strict=True))
    layers, results = firsts.view(_LAYER).ravel(), pixels[:, 0] + np.arange(len(biases[-1]))
    return Packed(layers, in_whole_vectors(flat), cells, starts, ends, lines, results, room)


@kernel
def forward(network: Packed, chips: np.ndarray) -> np.ndarray:
    """From (n, side, side, channels) to (n, outputs)."""
    layers, weights, cells, starts, ends, lines, results, room = network
    out, values = np.empty((len(chips), results.shape[1]), np.float32), scratch(room)
    for i in range(room):
        values[i] = 0
    for start in range(0, len(chips), _CHIPS):
        count = min(_CHIPS, len(chips) - start)
        for n in range(count):
            for r in range(chips.shape[1]):
                source, target = chips[start + n, r].reshape(-1), values[lines[n, r] :]
                for i in range(source.size):
                    target[i] = source[i]
        for index in range(len(layers) - 1):
            layer, after = layers[index], layers[index + 1]
            own, window = weights[layer.weights : after.weights], cells[layer.cells : after.cells]
            least = 0 if index < len(layers) - 2 else -np.inf
            pixels = (after.pixels - BATCH - layer.pixels) // _CHIPS * count
            for at in range(layer.pixels, layer.pixels + pixels, BATCH):
                products(values, starts[at:], window, own, least, values, ends[at:])
        for n in range(count):
            for i in range(out.shape[1]):
                out[start + n, i] = values[results[n, i]]
    return out
