"""The `errors` argument: whether a failed item among many raises, or gets NaN."""

from typing import Any, Literal, TypeAlias

from numba import types
from numba.core.errors import TypingError

from numkern._compile.decorators import by_type
from numkern._runtime.errors import FactorError, InputError

Errors: TypeAlias = Literal["raise", "nan"]

_UNKNOWN = 'errors must be "raise" or "nan", got {!r}'


def is_raising(errors: str) -> bool:
    if not isinstance(errors, str) or errors not in ("raise", "nan"):
        raise InputError(_UNKNOWN, errors)
    return errors == "raise"


def _compiled_is_raising(errors: Any) -> Any:
    def compare(errors: str) -> bool:
        if errors != "raise" and errors != "nan":
            raise InputError(_UNKNOWN, errors)
        return errors == "raise"

    if isinstance(errors, types.StringLiteral) and errors.literal_value in ("raise", "nan"):
        raising = errors.literal_value == "raise"
        return lambda errors: raising
    if not isinstance(errors, types.StringLiteral | types.UnicodeType):
        raise TypingError(_UNKNOWN.format(errors))
    return compare


by_type(_compiled_is_raising, is_raising)


class _Indexed(Exception):
    """Takes the failed item's index between the message and its values."""

    def __init__(self, message: str, index: Any = None, *values: object) -> None:
        super().__init__(message, *values)
        self.index = index


class ItemInputError(_Indexed, InputError):
    """The item at `index` holds a value that cannot be used."""


class ItemFactorError(_Indexed, FactorError):
    """The item at `index` has no solution."""
