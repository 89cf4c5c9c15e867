"""Real or complex numbers in lanes, so that one solver serves both. A complex number is a pair (re, im).

In memory a number takes one or two consecutive rows of a matrix. With imaginary parts of zero, the
complex operations give the values of the real ones.
"""

from typing import Any, TypeAlias

from numba import types

from numkern._compile.decorators import by_type
from numkern._simd.lanes import fma, full
from numkern._simd.memory import load_whole, store_whole
from numkern._simd.tile import VECTOR

Number: TypeAlias = Any


def _paired(typ: Any) -> bool:
    return isinstance(typ, types.BaseTuple)


@by_type
def get(rows: Any, like: Any) -> Any:
    """The number at the top left of `rows`, which is complex if the view `like` is."""
    if like.dtype == types.complex128:
        return lambda rows, like: (load_whole(rows[0], VECTOR), load_whole(rows[1], VECTOR))
    return lambda rows, like: load_whole(rows[0], VECTOR)


@by_type
def put(rows: Any, x: Any) -> Any:
    def both(rows: Any, x: Number) -> None:
        store_whole(rows[0], x[0])
        store_whole(rows[1], x[1])

    return both if _paired(x) else lambda rows, x: store_whole(rows[0], x)


@by_type
def in_every_lane(x: Any) -> Any:
    if isinstance(x, types.Complex):
        return lambda x: (full(VECTOR, x.real), full(VECTOR, x.imag))
    return lambda x: full(VECTOR, x)


@by_type
def with_positive_zeros(x: Any) -> Any:
    """The sign of a zero is all that could tell a real solve from a complex one."""
    return (lambda x: (x[0] + 0.0, x[1] + 0.0)) if _paired(x) else (lambda x: x + 0.0)


@by_type
def conj(x: Any) -> Any:
    return (lambda x: (x[0], -x[1])) if _paired(x) else (lambda x: x)


@by_type
def mag(x: Any) -> Any:
    """|re| + |im|"""
    return (lambda x: abs(x[0]) + abs(x[1])) if _paired(x) else (lambda x: abs(x))


@by_type
def square(x: Any) -> Any:
    """|x|², unfused."""
    return (lambda x: x[0] * x[0] + x[1] * x[1]) if _paired(x) else (lambda x: x * x)


@by_type
def add_square(x: Any, total: Any) -> Any:
    """|x|² + total"""
    if _paired(x):
        return lambda x, total: fma(x[0], x[0], fma(x[1], x[1], total))
    return lambda x, total: fma(x, x, total)


@by_type
def over(x: Any, divisor: Any) -> Any:
    return (
        (lambda x, divisor: (x[0] / divisor, x[1] / divisor))
        if _paired(x)
        else (lambda x, divisor: x / divisor)
    )


@by_type
def real_less(real: Any, x: Any) -> Any:
    """real − x"""
    return (lambda real, x: (real - x[0], -x[1])) if _paired(x) else (lambda real, x: real - x)


@by_type
def times(a: Any, b: Any) -> Any:
    """a b, where `b` may be real and `a` complex."""
    if _paired(b):
        return lambda a, b: (fma(a[0], b[0], -(a[1] * b[1])), fma(a[0], b[1], a[1] * b[0]))
    return (lambda a, b: (a[0] * b, a[1] * b)) if _paired(a) else (lambda a, b: a * b)


@by_type
def plus_times(c: Any, a: Any, b: Any) -> Any:
    """c + a b, where `b` may be real and the others complex."""
    if _paired(b):
        return lambda c, a, b: (
            fma(a[0], b[0], fma(-a[1], b[1], c[0])),
            fma(a[0], b[1], fma(a[1], b[0], c[1])),
        )
    return (
        (lambda c, a, b: (fma(a[0], b, c[0]), fma(a[1], b, c[1])))
        if _paired(a)
        else (lambda c, a, b: fma(a, b, c))
    )
