"""All eigenvalues and eigenvectors, by the QR algorithm.

The stages work on a Hessenberg matrix `h`, and on `zt`, whose rows are the Schur vectors so far. Where only
values are wanted, `zt` has no columns, and `h` is kept up to date only in the block being worked on. Both lie
in finite memory with `bulges.MARGIN` spare columns and a spare row of zeros, so that no loop needs an edge.
"""
