"""The same values, laid out in other ways."""

import numpy as np


def sliced(x):
    wide = np.full([2 * n + 1 for n in x.shape], np.nan if x.dtype.kind in "fc" else -99, x.dtype)
    view = wide[(slice(1, None, 2),) * x.ndim]
    view[...] = x
    return view


def backwards(x):
    return np.flip(np.flip(x).copy())


def unaligned(x):
    view = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


LAYOUTS = [np.ascontiguousarray, np.asfortranarray, sliced, backwards, unaligned]
