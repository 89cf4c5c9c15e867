"""The stack driver, which runs any `Operation` on small matrices over any batch of them.

`operation` says what an operation declares. `planning` broadcasts the batch and picks a variant of the
kernel. `bodies` makes that kernel, from one of the `loops` over a run of equally spaced matrices, and
`walking` covers the batch with such runs. `from_python` and `from_compiled` are the two ways in, and share
all the rest.
"""
