"""Matrix products. `routes` chooses among the kernels of the other modules."""
