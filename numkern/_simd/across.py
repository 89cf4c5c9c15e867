"""Operations across the lanes of one value: shuffles and reductions."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from numkern._compile.primitives import F64, I32, I64, Definition, primitive
from numkern._compile.target import WIDTH
from numkern._simd.lanes import LanesType, Shape, folded, instruction, keep_larger, pack, pick, unpack


@primitive
def regroup(row: Any, shape: Any, start: Any, steps: Any) -> Definition:
    """One row that lists, for each i and j of `shape`, lane ``start + i * steps[0] + j * steps[1]``.

    It is one shuffle where the optimiser finds constants for `start` and `steps`.
    """
    rows, width = shape.shape.rows, shape.shape.width
    flat = Shape(1, rows * width)

    def emit(context: Any, builder: Any, lanes: Any, _: Any, first: Any, strides: Any) -> Any:
        vectors = unpack(builder, lanes)
        vectors = [pick(builder, v, v, [i % v.type.count for i in range(WIDTH)]) for v in vectors]
        while len(vectors) > 1:
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
            vectors = [pick(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        down, across = cgutils.unpack_tuple(builder, strides)
        results = []
        for _, begin, count in flat.registers:
            result = ir.VectorType(F64, count)(None)
            for lane in range(count):
                i, j = divmod(min(begin + lane, flat.width - 1), width)
                index = builder.add(
                    first, builder.add(builder.mul(down, I64(i)), builder.mul(across, I64(j)))
                )
                result = builder.insert_element(result, builder.extract_element(vectors[0], index), I32(lane))
            results.append(result)
        return pack(builder, results)

    return LanesType(flat), emit


@primitive
def stacked(rows: Any) -> Definition:
    """A tuple of equal rows as one value."""

    def emit(context: Any, builder: Any, values: Any) -> Any:
        return pack(
            builder, [v for row in cgutils.unpack_tuple(builder, values) for v in unpack(builder, row)]
        )

    return LanesType(Shape(len(rows), rows.dtype.shape.width)), emit


@primitive
def pair_sums(row: Any) -> Definition:
    """Lanes 0 + 1, 2 + 3 and so on, of a row that fills an even number of registers."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        vectors, sums = unpack(builder, value), []
        for pair in zip(vectors[::2], vectors[1::2]):
            sums.append(builder.fadd(*(pick(builder, *pair, range(lane, 2 * WIDTH, 2)) for lane in (0, 1))))
        return pack(builder, sums)

    return LanesType(Shape(1, row.shape.width // 2)), emit


def _reduce(x: Any, join: Callable[..., Any]) -> Definition:
    """Lay the rows end to end, and join each lane with the one half way along until one is left."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        vectors = unpack(builder, value)
        while half := len(vectors) // 2:
            vectors = [join(builder, *pair) for pair in zip(vectors[:half], vectors[half:])]
        return folded(builder, vectors[0], join)

    if not isinstance(x, LanesType):
        return x, lambda context, builder, value: value
    return (x.dtype, emit) if (x.shape.rows * x.shape.width).bit_count() == 1 else None


@primitive
def total(x: Any) -> Definition:
    """The sum of all lanes. Its order follows from the shape, which must not depend on the CPU."""
    return _reduce(x, instruction("fadd", "add"))


@primitive
def largest(x: Any) -> Definition:
    return _reduce(x, keep_larger)


@primitive
def any_lane(mask: Any) -> Definition:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        joined = functools.reduce(builder.or_, unpack(builder, value))
        bits = ir.IntType(joined.type.count)
        return builder.icmp_unsigned("!=", builder.bitcast(joined, bits), bits(0))

    if not isinstance(mask, LanesType):
        return mask, lambda context, builder, value: value
    return (types.boolean, emit) if mask.shape.width % mask.shape.registers[0][2] == 0 else None
