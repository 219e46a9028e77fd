"""The one matrix product: a few windows of an array, against many filters' weights.

The network's layers, the shortlist's scores and the screen's mixtures are all this. The loop is
written in LLVM's own terms, since it must be unrolled to keep its sums in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamdet.kernels.jit import inline_allocating, kernel
from streamdet.kernels.simd import WIDTH, address, in_whole_vectors, intrinsic, repeat

# Windows that share a pass over the weights, and filters in a strip. Their sums fill the registers.
BATCH, STRIP = 8 if WIDTH == 16 else 6, 16
_STRIP = ir.VectorType(ir.FloatType(), STRIP)


def as_weights(columns: np.ndarray, biases: np.ndarray | float = 0) -> np.ndarray:
    """(cells, filters) as (strips, 1 + cells, STRIP): the biases, and then the weights."""
    rows = np.vstack([np.broadcast_to(biases, columns.shape[1]), columns])
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % STRIP)))
    return in_whole_vectors(padded.reshape(len(rows), -1, STRIP).swapaxes(0, 1))


@intrinsic
def products(
    _: Any, values: Any, starts: Any, cells: Any, weights: Any, least: Any, out: Any, ends: Any
) -> Any:
    """out[ends[i] + k] = max(least, bias[k] + Σ_j values[starts[i] + cells[j]] · weight[j, k])

    That is for i under BATCH, and for each filter k of `weights`, which come from `as_weights`.
    Positions count through flat arrays, as for `simd.load`.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, starts, cells, weights, _, out, ends = zip(signature.args, args, strict=True)
        whole = context.get_value_type(types.intp)

        def size(array: Any) -> Any:
            return context.make_array(array[0])(context, builder, array[1]).nitems

        def entry(array: Any, at: Any) -> Any:
            return builder.load(address(context, builder, array, at, 1, types.int64))

        def strip_at(array: Any, at: Any) -> Any:
            pointer = address(context, builder, array, at, STRIP)
            return builder.bitcast(pointer, _STRIP.as_pointer())

        firsts, targets = ([entry(a, whole(i)) for i in range(BATCH)] for a in (starts, ends))
        windows = [address(context, builder, values, first, 1) for first in firsts]
        sums = [cgutils.alloca_once(builder, _STRIP) for _ in range(BATCH)]
        floor = repeat(builder, args[4], STRIP)
        depth = builder.mul(builder.add(size(cells), whole(1)), whole(STRIP))
        with cgutils.for_range(builder, builder.sdiv(size(weights), depth)) as strip:
            start = builder.mul(strip.index, depth)
            biases = builder.load(strip_at(weights, start), align=4)
            for total in sums:
                builder.store(biases, total)
            with cgutils.for_range(builder, size(cells)) as row:
                at = builder.add(start, builder.mul(builder.add(row.index, whole(1)), whole(STRIP)))
                h, cell = builder.load(strip_at(weights, at), align=4), entry(cells, row.index)
                for first, window, total in zip(firsts, windows, sums, strict=True):
                    address(context, builder, values, builder.add(first, cell), 1)  # the check
                    value = repeat(builder, builder.load(builder.gep(window, [cell])), STRIP)
                    term = builder.fmul(h, value, flags=("contract",))
                    term = builder.fadd(builder.load(total), term, flags=("contract",))
                    builder.store(term, total)
            for target, total in zip(targets, sums, strict=True):
                found = builder.load(total)
                found = builder.select(builder.fcmp_ordered(">", found, floor), found, floor)
                at = builder.add(target, builder.mul(strip.index, whole(STRIP)))
                builder.store(found, strip_at(out, at), align=4)

    return types.void(values, starts, cells, weights, types.float32, out, ends), build


@inline_allocating
def window_cells(planes: np.ndarray, down: int, across: int) -> np.ndarray:
    """Where a window's cells lie from its first, if it has that many positions in the planes."""
    channels, height, pitch = planes.shape
    rows, cols = height - down + 1, pitch - across + 1
    cells = np.empty(channels * rows * cols, np.int64)
    for line in range(channels * rows):
        first = (line // rows * height + line % rows) * pitch
        for c in range(cols):
            cells[np.uint64(line * cols + c)] = first + c
    return cells


@kernel
def window_scores(
    planes: np.ndarray, shape: tuple[int, ...], positions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A row of the filters' scores for each of `positions` in a flat map of that `shape`."""
    down, across = shape
    out = np.empty((len(positions), len(weights) * STRIP), np.float32)
    cells, places = window_cells(planes, down, across), np.empty((2, BATCH), np.int64)
    for start in range(0, len(positions), BATCH):
        for i in range(BATCH):
            n = min(start + i, len(positions) - 1)
            places[0, i] = positions[n] + positions[n] // across * (planes.shape[2] - across)
            places[1, i] = n * out.shape[1]
        products(planes, places[0], cells, weights, -np.inf, out, places[1])
    return out
