"""Refusals that compiled code can raise with run-time values, at no cost in string handling."""

import numpy as np


class _Formatted(Exception):
    def __init__(self, message: str, *values: object) -> None:
        super().__init__(message.format(*values) if values else message)


class InputError(_Formatted, ValueError):
    """An argument has the wrong shape, value or memory."""


class FactorError(_Formatted, np.linalg.LinAlgError):
    """A matrix does not have the factorisation or solution that was asked for."""
