"""The CPU that Numba compiles for, and the threads it may use. Neither ever decides a result."""

import numba
from numba.core import config
from numba.core.registry import cpu_target
from numba.np.ufunc import parallel

# Numba fixes its target once, and goes on rereading the settings that named it. So ask the target.
TRIPLE, CPU, FEATURES = cpu_target.target_context.codegen().magic_tuple()

# With an empty feature list LLVM takes the features that the CPU's name implies.
_AVX512_NAMES = ("x86-64-v4", "skylake-avx512", "cascadelake", "icelake", "sapphire", "znver4", "znver5")
_AVX2_NAMES = ("x86-64-v3", "haswell", "broadwell", "skylake", "alderlake", "znver")


def _has(feature: str, names: tuple[str, ...]) -> bool:
    return f"+{feature}" in FEATURES.split(",") if FEATURES else CPU.startswith(names)


def _vector_unit() -> tuple[str, int, int]:
    if not TRIPLE.startswith("x86_64"):
        return "NEON" if TRIPLE.startswith(("aarch64", "arm64")) else "128-bit", 2, 32
    if _has("avx512f", _AVX512_NAMES):
        return "AVX-512", 8, 32
    if _has("avx2", _AVX2_NAMES):
        return "AVX2", 4, 16
    return "SSE2", 2, 16


#: The instruction set, the doubles in one of its vector registers, and the number of those registers.
ISA, WIDTH, REGISTERS = _vector_unit()
#: Whether filling a register with one number takes a turn from the adders, unless a product does it itself.
DEAR_BROADCASTS = CPU == "znver4" and ISA == "AVX-512"


def numba_threads() -> int:
    """Numba's limit for this thread. Asking starts its pool, and until that runs no limit was set."""
    return int(numba.get_num_threads() if parallel._is_initialized else config.NUMBA_NUM_THREADS)
