"""SIMD vectors: WIDTH float32 values as one variable, for kernels that keep sums in registers.

LLVM maps them to whatever vector unit the machine has. They take +, − and ×. Positions count
through a C-contiguous float32 array as if it were flat, and are checked only under
NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyfftw
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from streamdet.kernels.jit import inline

# The kernels hold fifteen of these at once, and only AVX-512 has the registers for wider ones.
_ASKED = config.CPU_FEATURES  # type: ignore[attr-defined]
WIDTH = 16 if "+avx512f" in (get_host_cpu_features() if _ASKED is None else _ASKED) else 8
# Its functions are defined with a first argument that their callers do not pass.
intrinsic: Callable[[Callable], Any] = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def whole_vectors(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def in_whole_vectors(values: np.ndarray, spare: int = 0) -> np.ndarray:
    """A float32 copy on a cache line, its last axis padded with zeros to whole vectors."""
    *leading, length = values.shape
    out = pyfftw.zeros_aligned((*leading, whole_vectors(length + spare)), np.float32, n=64)
    out[..., :length] = values
    return out


def in_strips(values: np.ndarray) -> np.ndarray:
    """(..., rows, cols) as (..., strips, rows, WIDTH), so that a loop reads down one strip."""
    padded = in_whole_vectors(values)
    return in_whole_vectors(padded.reshape(*values.shape[:-1], -1, WIDTH).swapaxes(-2, -3))


class _Vector(types.Type):
    pass


_VECTOR_TYPE = _Vector("vector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _VECTOR)


def address(
    context: Any, builder: Any, typed: Any, at: Any, count: int, of: Any = types.float32
) -> Any:
    """For intrinsics: a pointer to `count` values from `at`. `typed` is (array's type, array)."""
    kind, array = typed
    if kind.dtype != of or kind.layout != "C":
        raise TypeError(f"vectors need a C-contiguous {of} array, not {kind}")
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (at, builder.add(at, at.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [at])


def _order(sources: Iterable[int]) -> Any:
    sources = list(sources)
    return ir.VectorType(ir.IntType(32), len(sources))(sources)


def repeat(builder: Any, value: Any, count: int = WIDTH) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _order([0] * count))


def _vector_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = address(context, builder, (signature.args[0], args[0]), args[1], WIDTH)
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_at(context, builder, signature, args), align=4)

    return _VECTOR_TYPE(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_at(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _VECTOR_TYPE), build


@intrinsic
def _pushed(_: Any, values: Any, last: Any) -> Any:
    """`values` moved down one element, with `last` coming in."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        order = _order(range(1, WIDTH + 1))
        return builder.shuffle_vector(args[0], repeat(builder, args[1]), order)

    return _VECTOR_TYPE(_VECTOR_TYPE, types.float32), build


@inline
def load_within(array: np.ndarray, at: int) -> Any:
    """Like `load`, but what lies before or after the array is zero."""
    if 0 <= at <= array.size - WIDTH:
        return load(array, at)
    values = filled(0)
    for i in range(at, at + WIDTH):
        values = _pushed(values, array.flat[i] if 0 <= i < array.size else np.float32(0))
    return values


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return _VECTOR_TYPE(types.float32), lambda _, builder, __, args: repeat(builder, args[0])


@intrinsic
def times_conjugate(_: Any, a: Any, b: Any) -> Any:
    """a × conj(b), where the elements are complex numbers' real and imaginary parts in turn."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        def moved(values: Any, source: Callable[[int], int]) -> Any:
            return builder.shuffle_vector(values, values, _order(map(source, range(WIDTH))))

        a, b = args
        signed = builder.fmul(moved(b, lambda i: i | 1), _VECTOR([1.0, -1.0] * (WIDTH // 2)))
        crossed = builder.fmul(moved(a, lambda i: i ^ 1), signed)
        return builder.fadd(builder.fmul(a, moved(b, lambda i: i & ~1)), crossed)

    return _VECTOR_TYPE(_VECTOR_TYPE, _VECTOR_TYPE), build


def _fold(builder: Any, values: Any, merge: Callable) -> Any:
    while (count := values.type.count) > 1:
        ranges = range(count // 2), range(count // 2, count)
        values = merge(*(builder.shuffle_vector(values, values, _order(r)) for r in ranges))
    return builder.extract_element(values, ir.IntType(32)(0))


def _higher(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def total(_: Any, values: Any) -> Any:
    return types.float32(_VECTOR_TYPE), lambda _, builder, __, args: _fold(
        builder, args[0], builder.fadd
    )


@intrinsic
def higher(_: Any, a: Any, b: Any) -> Any:
    return _VECTOR_TYPE(_VECTOR_TYPE, _VECTOR_TYPE), lambda _, builder, __, args: _higher(
        builder, *args
    )


@intrinsic
def lower(_: Any, a: Any, b: Any) -> Any:
    return _VECTOR_TYPE(_VECTOR_TYPE, _VECTOR_TYPE), lambda _, builder, __, args: builder.select(
        builder.fcmp_ordered("<", *args), *args
    )


@inline
def within(places: Any, side: int) -> Any:
    """`places` along an image's `side`, kept short of its last pixel, as interpolating needs."""
    return lower(higher(places, filled(0)), filled((side - 1) * (1 - 2e-7)))


def _interpolator(channels: int) -> Any:
    """Makes f(image, channel, x, y), which interpolates a (rows, cols, `channels`) image.

    It is bilinear. x and y must be `within` the image, which is at least two pixels a side.
    """
    whole = ir.VectorType(ir.IntType(32), WIDTH)
    # In this order, no value need cross from one 128 bits of a register to another, which is slow.
    fetched = sorted(range(WIDTH), key=lambda i: i & 2)
    lefts = [2 * fetched.index(i) for i in range(WIDTH)]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        image, channel, x, y = args
        shape = context.make_array(signature.args[0])(context, builder, image).shape
        pitch = builder.mul(builder.extract_value(shape, 1), ir.IntType(64)(channels))
        cols, rows = builder.fptosi(x, whole), builder.fptosi(y, whole)
        pitches = repeat(builder, builder.trunc(pitch, whole.element))
        places = builder.add(builder.mul(rows, pitches), builder.mul(cols, whole(channels)))
        starts = [
            builder.zext(builder.extract_element(places, whole.element(i)), pitch.type)
            for i in fetched
        ]

        def between(a: Any, b: Any, place: Any, first: Any) -> Any:
            part = builder.fsub(place, builder.sitofp(first, _VECTOR))
            change = builder.fmul(part, builder.fsub(b, a), flags=("contract",))
            return builder.fadd(a, change, flags=("contract",))

        def along(offset: Any) -> Any:
            """One load fetches a pixel and the next, which is far faster than a gather."""
            run = ir.VectorType(ir.FloatType(), channels + 1)
            pairs = []
            for start in starts:
                at = builder.add(start, offset)
                pointer = address(context, builder, (signature.args[0], image), at, run.count)
                values = builder.load(builder.bitcast(pointer, run.as_pointer()), align=4)
                pairs.append(builder.shuffle_vector(values, values, _order([0, channels])))
            while len(pairs) > 2:
                order = _order(range(2 * pairs[0].type.count))
                pairs = [
                    builder.shuffle_vector(*pairs[i : i + 2], order)
                    for i in range(0, len(pairs), 2)
                ]
            ends = (builder.shuffle_vector(*pairs, _order(i + k for i in lefts)) for k in (0, 1))
            return between(next(ends), next(ends), x, cols)

        return between(along(channel), along(builder.add(channel, pitch)), y, rows)

    def typed(_: Any, image: Any, channel: Any, x: Any, y: Any) -> Any:
        return _VECTOR_TYPE(image, types.intp, x, y), build

    return intrinsic(typed)


interpolate_grey, interpolate_colour = _interpolator(1), _interpolator(3)


@intrinsic
def peak_of(_: Any, values: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _fold(builder, args[0], partial(_higher, builder))

    return types.float32(_VECTOR_TYPE), build


@inline
def highest(array: np.ndarray, start: int, count: int) -> float:
    """The highest of `count` values, which make whole vectors, or zero if none is positive."""
    values = filled(0)
    for at in range(start, start + count, WIDTH):
        values = higher(load(array, at), values)
    return peak_of(values)


def _define(instruction: str, *operators: Callable) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _VECTOR_TYPE(a, b), lambda _, builder, __, args: getattr(builder, instruction)(
            *args, flags=("contract",)
        )

    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _VECTOR_TYPE else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
