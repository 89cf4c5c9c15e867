"""The same problems as plain matrices."""

import numpy as np


def dense(index, blocks, count):
    matrix = np.zeros((*blocks.shape[:2], count, blocks.shape[2]))
    rows = np.flatnonzero(index >= 0)
    matrix[rows, :, index[rows]] = blocks[rows]
    return matrix.reshape(blocks[..., 0].size, count * blocks.shape[2])


def flat(y, z):
    return np.concatenate([y, *(z if isinstance(z, tuple) else [z])], axis=None)
