"""`numkern.vectorize`.

The user's function runs once on `symbolic` arrays, which record each operation in a `graph`. `rebinding` lets
it make such arrays through NumPy's own names, `elementwise` and `functions` say what NumPy's functions mean,
and `kernels` replays a graph as an operation of the stack driver.
"""
