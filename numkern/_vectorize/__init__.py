"""`numkern.vectorize`.

The user's function runs once on `symbolic` arrays, which record each operation in a `graph`. `rebinding` lets
it reach the `makers` of such arrays through NumPy's own names. `elementwise`, `functions` and `tensors` say
what NumPy's functions mean, and `kernels` replays a graph as an operation of the stack driver.
"""
