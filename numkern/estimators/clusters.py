"""Clusters: stretches of a feature that hold many of its values in a small part of its range.

Sentinels such as 999999, or a very long tail, leave the ordinary values in such a stretch. Every hinge
there is then nearly the same column, made of the far values. So the search also gets the feature clipped
to each cluster, and takes whichever form fits better.
"""

from numkern._runtime.inputs import Array

#: A cluster reaches this many times the width of its densest part beyond that part.
_REACH = 32
#: The search resolves a thousandth of a range, so a cluster need not be narrower than about that.
_FINEST = 512
#: A cluster is this many times narrower than the range around it, or more.
_NARROWER = 4
_DEEPEST = 8


def _nested(values: Array, least: int, depth: int) -> list[tuple[float, float]]:
    if len(values) <= least + 1 or depth == _DEEPEST:
        return []
    halved = values / 2  # so that no difference overflows
    whole = float(halved[-1] - halved[0])
    widths = halved[least:] - halved[:-least]
    densest = int(widths.argmin())
    reach = max(_REACH * float(widths[densest]), whole / _FINEST)
    start = halved.searchsorted(float(halved[densest]) - reach)
    stop = halved.searchsorted(float(halved[densest + least]) + reach, "right")
    if halved[stop - 1] - halved[start] >= whole / _NARROWER:
        return []
    found = []
    for piece in values[start:stop], values[:start], values[stop:]:
        if len(piece) > least and piece[-1] / 2 - piece[0] / 2 < whole / _NARROWER:
            found.append((float(piece[0]), float(piece[-1])))
        found += _nested(piece, least, depth + 1)
    return found


def clusters(values: Array) -> list[tuple[float, float]]:
    """The ends of each cluster that holds over a quarter of the ascending, distinct `values`."""
    return _nested(values, max(1, len(values) // 4), 0)
