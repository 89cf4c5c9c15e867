"""From a fit to its standard errors, intervals and summary."""
