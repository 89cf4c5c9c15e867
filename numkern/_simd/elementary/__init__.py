"""Elementary functions of traced doubles, alone or in lanes, with the same bits everywhere.

Each is within 2 ulp over its whole domain, and has IEEE 754's special values. The polynomials are Taylor's,
so every constant follows from integer arithmetic.
"""

from numkern._simd.elementary.exponential import exp, expm1, log, log1p, power, tanh
from numkern._simd.elementary.inverse import arccos, arcsin, arctan2, hypot, modulus
from numkern._simd.elementary.trigonometric import cos, sin, tan

__all__ = [
    "arccos",
    "arcsin",
    "arctan2",
    "cos",
    "exp",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "modulus",
    "power",
    "sin",
    "tan",
    "tanh",
]
