"""The decorators, the cache and the linking: the only use of Numba's private parts."""
