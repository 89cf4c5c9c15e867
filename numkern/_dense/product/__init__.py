"""Matrix products. `routes` chooses among the kernels, and `matrices` and `operation` are the ways in."""
