"""From sums to a solution, with an estimate of its error."""
