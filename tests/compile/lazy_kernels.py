"""Kernels for `test_lazy`, in a module that compiled code can find by name."""

from numkern._compile.decorators import jittable, kernel
from numkern._runtime.errors import InputError
from numkern._simd.views import Vector


@kernel(lazy=True)
def rare_sum(x: Vector) -> float:
    if len(x) > 3:
        raise InputError("{} is too long", len(x))
    return x[0] + x[1]


@kernel
def first_or_sum(x: Vector) -> float:
    return x[0] if len(x) == 1 else rare_sum(x)


@jittable()
def public(x):
    return first_or_sum(x)
