"""What all products check: the `op`, and the memory of the output."""

from typing import Any

from numba import types
from numba.core.errors import TypingError

from numkern._compile.decorators import by_type, jittable, kernel
from numkern._dense.product.tiled import ADD, ASSIGN, SUBTRACT
from numkern._runtime.errors import InputError
from numkern._runtime.overlap import overlaps, repeats
from numkern._simd.views import View

MODES = {"=": ASSIGN, "+=": ADD, "-=": SUBTRACT}
_UNKNOWN_OP = 'op must be "=", "+=" or "-=", got {!r}'


def mode_of(op: str) -> int:
    try:
        return MODES[op]
    except (KeyError, TypeError):
        raise InputError(_UNKNOWN_OP, op) from None


def _compiled_mode_of(op: Any) -> Any:
    def compare(op: str) -> int:
        if op != "=" and op != "+=" and op != "-=":
            raise InputError(_UNKNOWN_OP, op)
        return ASSIGN if op == "=" else ADD if op == "+=" else SUBTRACT

    if not isinstance(op, types.StringLiteral | types.UnicodeType):
        raise TypingError(_UNKNOWN_OP.format(op))
    mode = MODES.get(getattr(op, "literal_value", ""))
    return compare if mode is None else lambda op: mode


by_type(_compiled_mode_of, mode_of)


@jittable()
def mode_without_out(op: str) -> int:
    if mode_of(op) != ASSIGN:
        raise InputError('op "+=" or "-=" needs out')
    return ASSIGN


@kernel(inline=True)
def check_memory(out: View, a: View, b: View) -> None:
    if repeats(out) or overlaps(out, a) or overlaps(out, b):
        raise InputError("the output must not overlap an input or itself")
