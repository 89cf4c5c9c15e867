"""What NumPy's ufuncs do to one traced number."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from numkern._compile.primitives import F64
from numkern._simd import elementary
from numkern._simd.complexes import Complex, Number, conj, is_complex, select
from numkern._simd.elementary import arctan2, cos, exp, expm1, hypot, log, modulus, sin
from numkern._simd.tracing import BIT, copysign, emit, floor, fma, round_even, sqrt, traced


class Function(NamedTuple):
    real: Callable[..., Any]
    #: None if it takes no complex numbers.
    complex: Callable[..., Any] | None = None
    #: The kind of its result, as in a dtype, unless that is the operands' kind.
    gives: str = ""
    #: Whether its operands are truth values.
    logical: bool = False
    #: Whether NumPy's own result is the same everywhere, so that NumPy may work out constants.
    exact: bool = True


def as_number(x: Any) -> Number:
    return x if is_complex(x) else traced(x, element=F64)


def as_truth(x: Any) -> Any:
    if is_complex(x):
        return (x.real != 0.0) | (x.imag != 0.0)
    return x if x.element == BIT else x != 0.0


def _either_kind(function: Callable[..., Any], **options: Any) -> Function:
    return Function(function, function, **options)


def _inexact(real: Callable[..., Any], for_complex: Callable[..., Any] | None = None) -> Function:
    return Function(real, for_complex, exact=False)


def _divided(x: Any, y: Any) -> tuple[Any, Any]:
    """Python's `divmod`. The remainder of a division is exact in every C library."""
    rest = emit(lambda builder, a, b: builder.frem(a, b), x, y)
    crossed = (rest != 0.0) & ((rest < 0.0) ^ (y < 0.0))
    whole = round_even((x - rest) / y - select(crossed, 1.0, 0.0))
    return select(y == 0.0, x / y, whole), copysign(select(crossed, rest + y, rest), y)


def _sign(x: Any) -> Any:
    return select(x > 0.0, 1.0, select(x < 0.0, -1.0, x + 0.0))


def _complex_sqrt(z: Number) -> Complex:
    """Scaled so that the sum neither overflows nor loses digits below the normal range."""
    large = abs(z.real) + abs(z.imag) > 1.0
    x, y = (abs(part) * select(large, 0.25, 2.0**108) for part in (z.real, z.imag))
    major = sqrt(0.5 * (x + hypot(x, y))) * select(large, 2.0, 2.0**-54)
    minor, left = select(major == 0.0, 0.0, abs(z.imag) / (2.0 * major)), z.real < 0.0
    return Complex(select(left, minor, major), copysign(select(left, major, minor), z.imag))


def _complex_exp(z: Number) -> Complex:
    size = exp(z.real)
    return Complex(size * cos(z.imag), select(z.imag == 0.0, z.imag, size * sin(z.imag)))


def _complex_log(z: Number) -> Complex:
    return Complex(log(modulus(z)), arctan2(z.imag, z.real))


def _complex_power(z: Number, w: Number) -> Number:
    return select(as_truth(z), _complex_exp(_complex_log(z) * w), select(as_truth(w), 0.0, 1.0))


def _waves(along: Any, across: Any, y: Any) -> Complex:
    """along cosh y + i across sinh y"""
    rising, falling = expm1(y), expm1(-y)
    return Complex(along * (1.0 + 0.5 * (rising + falling)), across * (0.5 * (rising - falling)))


def _hyperbolic(x: Any, near: Callable[[Any], Any]) -> Any:
    """``near(expm1(|x|))``, or half of exp |x| in a way that overflows only if that does."""
    root = exp(0.5 * abs(x))
    return select(abs(x) > 700.0, 0.5 * root * root, near(expm1(abs(x))))


def _sinh(x: Any) -> Any:
    return copysign(_hyperbolic(x, lambda t: 0.5 * (t + t / (t + 1.0))), x)


def _cosh(x: Any) -> Any:
    return _hyperbolic(x, lambda t: 1.0 + 0.5 * t * (t / (t + 1.0)))


def _complex_tanh(z: Number) -> Complex:
    along, across = elementary.tanh(z.real), elementary.tan(z.imag)
    return Complex(along, across) / Complex(traced(1.0), along * across)


def _turned(z: Number, way: float) -> Complex:
    return Complex(-way * z.imag, way * z.real)


def _logarithm(high: float, low: float) -> Callable[[Any], Any]:
    """For the base in which that of e is `high` + `low`. Its whole powers give whole numbers."""

    def function(x: Any) -> Any:
        natural = log(x)
        found = fma(natural, high, natural * low)
        return select(abs(found - round_even(found)) <= 2.0**-52 * abs(found), round_even(found), found)

    return function


FUNCTIONS = {
    "add": _either_kind(operator.add),
    "subtract": _either_kind(operator.sub),
    "multiply": _either_kind(operator.mul),
    "divide": _either_kind(operator.truediv),
    "negative": _either_kind(operator.neg),
    "positive": _either_kind(lambda x: x),
    "square": _either_kind(lambda x: x * x),
    "reciprocal": _either_kind(lambda x: 1.0 / x),
    "conjugate": _either_kind(conj),
    "real": _either_kind(lambda x: x.real, gives="f"),
    "imag": _either_kind(lambda x: x.imag, gives="f"),
    "absolute": _either_kind(modulus, gives="f"),
    "fabs": Function(abs),
    "floor_divide": Function(lambda x, y: _divided(x, y)[0]),
    "remainder": Function(lambda x, y: _divided(x, y)[1]),
    "minimum": Function(lambda x, y: select((x < y) | (x != x), x, y)),
    "maximum": Function(lambda x, y: select((x > y) | (x != x), x, y)),
    "fmin": Function(lambda x, y: select((x < y) | (y != y), x, y)),
    "fmax": Function(lambda x, y: select((x > y) | (y != y), x, y)),
    "trunc": Function(lambda x: copysign(floor(abs(x)), x)),
    "sign": Function(_sign, lambda z: select(as_truth(z), z / modulus(z), 0.0)),
    "copysign": Function(copysign),
    "floor": Function(floor),
    "ceil": Function(lambda x: -floor(-x)),
    "rint": Function(round_even),
    "deg2rad": Function(lambda x: x * (math.pi / 180)),
    "rad2deg": Function(lambda x: x * (180 / math.pi)),
    "sqrt": Function(sqrt, _complex_sqrt),
    "exp": _inexact(exp, _complex_exp),
    "log": _inexact(log, _complex_log),
    "power": _inexact(elementary.power, _complex_power),
    "sin": _inexact(sin, lambda z: _waves(sin(z.real), cos(z.real), z.imag)),
    "cos": _inexact(cos, lambda z: _waves(cos(z.real), -sin(z.real), z.imag)),
    "sinh": _inexact(_sinh, lambda z: Complex(_sinh(z.real) * cos(z.imag), _cosh(z.real) * sin(z.imag))),
    "cosh": _inexact(_cosh, lambda z: Complex(_cosh(z.real) * cos(z.imag), _sinh(z.real) * sin(z.imag))),
    "tanh": _inexact(elementary.tanh, _complex_tanh),
    "tan": _inexact(elementary.tan, lambda z: _turned(_complex_tanh(_turned(z, 1.0)), -1.0)),
    "log2": _inexact(_logarithm(1.4426950408889634, 2.0355273740931033e-17)),
    "log10": _inexact(_logarithm(0.4342944819032518, 1.098319650216765e-17)),
    "arctan": _inexact(lambda x: arctan2(x, traced(1.0))),
    **{
        name: _inexact(getattr(elementary, name))
        for name in ("expm1", "log1p", "arctan2", "arcsin", "arccos", "hypot")
    },
    "less": Function(operator.lt, gives="b"),
    "less_equal": Function(operator.le, gives="b"),
    "greater": Function(operator.gt, gives="b"),
    "greater_equal": Function(operator.ge, gives="b"),
    "equal": _either_kind(lambda x, y: (x.real == y.real) & (x.imag == y.imag), gives="b"),
    "not_equal": _either_kind(lambda x, y: (x.real != y.real) | (x.imag != y.imag), gives="b"),
    "isnan": _either_kind(lambda x: (x.real != x.real) | (x.imag != x.imag), gives="b"),
    "isinf": _either_kind(lambda x: (abs(x.real) == math.inf) | (abs(x.imag) == math.inf), gives="b"),
    "isfinite": _either_kind(lambda x: (abs(x.real) < math.inf) & (abs(x.imag) < math.inf), gives="b"),
    "logical_and": _either_kind(operator.and_, gives="b", logical=True),
    "logical_or": _either_kind(operator.or_, gives="b", logical=True),
    "logical_xor": _either_kind(operator.xor, gives="b", logical=True),
    "logical_not": _either_kind(operator.invert, gives="b", logical=True),
}
#: Other names for some of them, and what some mean where all operands are truth values.
SYNONYMS = {"radians": "deg2rad", "degrees": "rad2deg", "float_power": "power"}
ON_TRUTHS = {
    **dict.fromkeys(("bitwise_and", "multiply", "minimum"), "logical_and"),
    **dict.fromkeys(("bitwise_or", "add", "maximum"), "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


def evaluate(name: str, paired: bool, *operands: Any) -> Any:
    """A real number may stand in a complex array, so `paired` says which form of the function applies."""
    if name == "complex":
        return Complex(*(as_number(part).real for part in operands))
    if name == "where":
        return select(as_truth(operands[0]), *map(as_number, operands[1:]))
    function = FUNCTIONS[name]
    chosen = function.complex if paired and function.complex else function.real
    return chosen(*map(as_truth if function.logical else as_number, operands))
