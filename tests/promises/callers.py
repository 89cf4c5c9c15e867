"""Check digests from callers that would change the arithmetic if they could.

Run it with an empty cache, so that these callers are the first to compile each kernel.
"""

import numba
import numpy as np

from numkern._runtime.digest import digest
from tests.catalog import CASES, committed

COMPILED = {name: case for name, case in CASES.items() if case.compiles}


@numba.njit(fastmath=True)
def _unrelated(a, b):
    return (a * b / (a + b)).sum() + abs(a[0])


def _in_prange(function):
    once = numba.njit(fastmath=True, error_model="python")(lambda arguments: (function(*arguments), 0))

    @numba.njit(fastmath=True, parallel=True)
    def thrice(first, second, third):
        sets, results = [first, second, third], [once(first)] * 3
        for i in numba.prange(1, 3):
            results[np.int64(i)] = once(sets[np.int64(i)])
        return results

    return thrice


if __name__ == "__main__":
    _unrelated(np.ones(9, complex), np.full(9, 2 + 1j))
    expected, callers = committed(), {}
    for name, case in COMPILED.items():
        sets = [tuple(case.fresh()) for _ in range(3)]
        caller = callers.setdefault(case.function, _in_prange(case.function))
        for (result, _), arguments in zip(caller(*sets), sets, strict=True):
            assert digest([result, [arguments[i] for i in case.written]]) == expected[name], name
    print("checked", len(COMPILED), "compiled calls")
