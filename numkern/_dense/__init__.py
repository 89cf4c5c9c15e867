"""Dense linear algebra in a fixed order of operations, shared by the families."""
