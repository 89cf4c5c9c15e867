import numpy as np


def plain_product(a, b, out, op):
    """Each output from +0.0, in ascending k, unfused, and meeting `out` once."""
    sums = np.zeros(out.shape)
    for k in range(a.shape[-1]):
        sums = sums + a[..., :, k, None] * b[..., k, None, :]
    return {"=": sums, "+=": out + sums, "-=": out - sums}[op]
