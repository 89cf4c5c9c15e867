"""Seeing which kernel a call takes."""

from unittest import mock

from numkern._dense.product.routes import STACK_ROUTES
from numkern._runtime.stacks import from_python


def variant_taken(call):
    from_python._recipe.cache_clear()
    with mock.patch.object(from_python, "body_address", wraps=from_python.body_address) as found:
        call()
    return found.call_args.args[2]


def route_taken(call):
    """The name of a product's route, and whether its kernel has any size as a constant."""
    variant = variant_taken(call)
    return [*(route.name for route in STACK_ROUTES), "matrix"][variant.method], any(variant.sizes)
