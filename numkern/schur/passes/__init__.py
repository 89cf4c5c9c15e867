"""The passes of an elimination. Each is compiled when it first runs, most by tracing for one set of sizes.

With V = L Lᵀ, each cell holds Z = L⁻¹W and each eliminated block h = L⁻¹g, so that S loses ZᵀZ.
A pass owns whole blocks and visits their members in a fixed order, so threads change no bit.
Weights multiply the left factor of each product over a row block.
"""
