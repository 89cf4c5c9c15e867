"""What all products check: the `op`, the shapes, and the memory of the output."""

from typing import Any

from numba import types
from numba.core.errors import TypingError

from numkern._compile.decorators import by_type, kernel
from numkern._dense.product.tiled import ADD, ASSIGN, SUBTRACT
from numkern._runtime.errors import InputError
from numkern._runtime.overlap import overlaps, repeats
from numkern._simd.memory import prefetch_span
from numkern._simd.views import AnyStack, Stack, View

#: The items of a matrix that can be fetched in one go, and of a stack that stays in cache.
_SMALL, _CACHED = 256, 1 << 18

_MODES = {"=": ASSIGN, "+=": ADD, "-=": SUBTRACT}
OPS = {mode: op for op, mode in _MODES.items()}
_UNKNOWN_OP = 'op must be "=", "+=" or "-=", got {!r}'
NEEDS_OUT = 'op "+=" or "-=" needs out'


def mode_of(op: str) -> int:
    try:
        return _MODES[op]
    except (KeyError, TypeError):
        raise InputError(_UNKNOWN_OP, op) from None


def _compiled_mode_of(op: Any) -> Any:
    def compare(op: str) -> int:
        if op != "=" and op != "+=" and op != "-=":
            raise InputError(_UNKNOWN_OP, op)
        return ASSIGN if op == "=" else ADD if op == "+=" else SUBTRACT

    if not isinstance(op, types.StringLiteral | types.UnicodeType):
        raise TypingError(_UNKNOWN_OP.format(op))
    mode = _MODES.get(getattr(op, "literal_value", ""))
    return compare if mode is None else lambda op: mode


by_type(_compiled_mode_of, mode_of)


@kernel(inline=True)
def check_memory(out: View, a: View, b: View) -> None:
    if repeats(out) or overlaps(out, a) or overlaps(out, b):
        raise InputError("the output must not overlap an input or itself")


@kernel
def check_stacks(c: Stack, a: AnyStack, b: Stack) -> None:
    count = len(b) if len(a) == 1 else len(a)
    if a.shape[2] != b.shape[1] or len(b) not in (1, count):
        raise InputError("a of shape {} cannot multiply b of shape {}", a.shape, b.shape)
    if c.shape != (count, a.shape[1], b.shape[2]):
        raise InputError("out must have shape {}, got {}", (count, a.shape[1], b.shape[2]), c.shape)
    check_memory(c, a, b)


@kernel(inline=True)
def item(stack: Stack, index: int) -> View:
    """A stack of one broadcasts."""
    return stack[index if len(stack) > 1 else 0]


@kernel(inline=True)
def fetch_ahead(stack: Stack, index: int, items: int) -> None:
    """Prefetch a later matrix of a large stack of small ones, whose masked loads the hardware ignores."""
    if items <= _SMALL and len(stack) * items > _CACHED:
        prefetch_span(stack[index], max(2 * stack.strides[0], 8 * _SMALL), 8 * items)
