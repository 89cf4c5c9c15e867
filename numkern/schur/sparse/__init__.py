"""A block-sparse S: its pattern, an order that keeps the factor sparse, and the factor by supernodes."""
