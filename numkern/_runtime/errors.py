"""Refusals that compiled code can raise with run-time values, at no cost in string handling."""

import string
from typing import Any

import numpy as np


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        """``{:at}`` spells an index tuple, and nothing for an empty one."""
        if format_spec != "at":
            return super().format_field(value, format_spec)
        index = tuple(map(int, value))
        return f" at index {index[0] if len(index) == 1 else index}" if index else ""


class _Formatted(Exception):
    def __init__(self, message: str, *values: object) -> None:
        super().__init__(_Formatter().format(message, *values) if values else message)


class InputError(_Formatted, ValueError):
    """An argument has the wrong shape, value or memory."""


class FactorError(_Formatted, np.linalg.LinAlgError):
    """A matrix does not have the factorisation or solution that was asked for."""
