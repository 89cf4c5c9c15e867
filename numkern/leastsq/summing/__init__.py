"""From rows to their sums, in an order that depends on row numbers alone."""
