import ctypes

import numba
import numpy as np

from bench.table import EIGEN, add, lazy, native, pointers
from numkern import smallblas

SHAPES = [
    (2, 3, 3),
    (3, 3, 3),
    (4, 4, 4),
    (2, 3, 9),
    (9, 2, 9),
    (9, 3, 9),
    (6, 6, 6),
    (8, 8, 8),
    (9, 9, 9),
    (5, 7, 3),
]


def _count(m, k, n):
    """A stack that fills three quarters of a 1 MiB cache."""
    return 96 * 1024 // (m * k + k * n + m * n)


def _operands(rng, m, k, n, count=None):
    return [rng.random((count or _count(m, k, n), *shape)) for shape in ((m, k), (k, n), (m, n))]


def _assign(rng, shape, transposed):
    a, b, c = _operands(rng, *shape)
    a = a.swapaxes(1, 2).copy().swapaxes(1, 2) if transposed else a

    def eigen():
        products = native("eigen_stacks.cc", "products", None, *EIGEN)
        arguments = ctypes.c_long(len(a)), *pointers(a, b, c)
        return lambda: products(*arguments)

    return lambda: smallblas.matmul(a, b, c), lambda: np.matmul(a, b, out=c), lazy(eigen)


def _add(rng, shape):
    a, b, c = _operands(rng, *shape)

    def xsmm():
        product = native(
            "xsmm_stack.c", "stack_product", ctypes.c_int, "-lxsmm", "-lxsmmnoblas", "-lm", "-ldl"
        )
        arguments = ctypes.c_long(len(a)), *shape, *pointers(a, b, c)
        assert product(*arguments) == 0
        return lambda: product(*arguments)

    return lambda: smallblas.matmul(a, b, c, "+="), lazy(xsmm)


def _plain(rng, shape, count):
    a, b, c = (x[0] if count == 1 else x for x in _operands(rng, *shape, count))
    threads = 1 if a.size > 9 else None
    return lambda: smallblas.matmul(a, b, c, threads=threads), lambda: np.matmul(a, b, out=c)


def _broadcast(rng, *shapes):
    a, b = map(rng.random, shapes)
    c = a @ b
    return lambda: smallblas.matmul(a, b, c, threads=1), lambda: np.matmul(a, b, out=c)


def _large_matvec(rng, m, k, order):
    a, x, y = np.array(rng.random((m, k)), order=order), rng.random(k), np.empty(m)
    return lambda: smallblas.matvec(a, x, y, threads=1), lambda: np.matmul(a, x, out=y)


def _matvec(rng, m, k):
    a, x, y = _operands(rng, m, k, 1)
    flat_x, flat_y = x[..., 0], y[..., 0]
    return (
        lambda: smallblas.matvec(a, flat_x, flat_y),
        lambda: np.matmul(a, x, out=y),
        lambda: np.einsum("sij,sj->si", a, flat_x, out=flat_y),
    )


@numba.njit
def _triple_loop(a, b, c):
    for s in range(len(a)):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                total = 0.0
                for k in range(a.shape[2]):
                    total += a[s, i, k] * b[s, k, j]
                c[s, i, j] = total


def _in_a_loop(product):
    @numba.njit
    def loop(a, b, c):
        for s in range(len(a)):
            product(a[s], b[s], c[s])

    return loop


def _fixed(rng, shape):
    operands = _operands(rng, *shape)
    loops = _in_a_loop(smallblas.fixed_matmul(*shape)), _triple_loop, _in_a_loop(np.dot)
    return [lambda loop=loop: loop(*operands) for loop in loops]


def _spd(rng, count, n):
    a, b = rng.normal(size=(count, n, n + 3)), rng.normal(size=(count, n, 1))
    a = a @ a.swapaxes(1, 2)
    return lambda: smallblas.solve_spd(a, b, threads=1), lambda: np.linalg.solve(a, b)


def _add_case(name, make, *arguments, shape, count=None, **options):
    flops = 2 * np.prod(shape) * (count or _count(*shape))
    add("smallblas", name, make, *arguments, flops=flops, fused=False, **options)


for shape in SHAPES:
    tiny = max(shape) <= 4
    for turned in False, True:
        name = f"stack {shape}{', transposed' * turned}"
        targets = {"np.matmul": 8 if tiny else 2} | ({"Eigen": None} if name == "stack (3, 3, 3)" else {})
        _add_case(name, _assign, shape, turned, shape=shape, targets=targets)
    _add_case(
        f"stack {shape}, +=",
        _add,
        shape,
        shape=shape,
        targets={"libxsmm": 2 if tiny else None},
    )
for n in 16, 25, 33, 48, 64:
    _add_case(f"stack {(n,) * 3}", _assign, (n,) * 3, False, shape=(n,) * 3, targets={"np.matmul": 1.2})
for n, target in (200, 1), (1001, 0.9):
    _add_case(f"one {n}x{n}", _plain, (n,) * 3, 1, shape=(n,) * 3, count=1, targets={"np.matmul": target})
for shape in (100_000, 3, 3), (5, 30_000, 2):
    _add_case(f"one {shape}", _plain, shape, 1, shape=shape, count=1, targets={"np.matmul": 1})
for m, k in (1001, 777), (5001, 4003):
    for order in "CF":
        name, traffic = f"matvec {m}x{k}, {order} order", 8 * m * k * (m > 5000)
        add("smallblas", name, _large_matvec, m, k, order, targets={"np.matmul": 1}, traffic=traffic)
add(
    "smallblas",
    "200 MB stack (4, 4, 4)",
    _plain,
    (4, 4, 4),
    520_000,
    targets={"np.matmul": None},
    traffic=520_000 * 384,
)
add("smallblas", "one 3x3 from Python", _plain, (3, 3, 3), 1, targets={"np.matmul": 0.5})
for m, k in (3, 3), (2, 9), (6, 6), (9, 9):
    _add_case(
        f"matvec stack {m}x{k}", _matvec, m, k, shape=(m, k, 1), targets={"np.matmul": 5, "np.einsum": 5}
    )
for shape in (3, 3, 3), (4, 4, 4), (9, 3, 9), (5, 7, 3):
    _add_case(
        f"fixed_matmul {shape} in @njit",
        _fixed,
        shape,
        shape=shape,
        targets={"triple loop": 4, "Numba's np.dot": 10},
    )
for shapes in ((3000, 1, 3, 3), (2, 3, 3)), ((3000, 1, 3, 3), (8, 3, 1)), ((300, 1, 9, 9), (3, 9, 9)):
    add(
        "smallblas",
        f"broadcast {shapes[0]} @ {shapes[1]}",
        _broadcast,
        *shapes,
        targets={"np.matmul": 3 if shapes[1][1] < 5 else 2},
    )
for count, n in (5000, 3), (5000, 6), (5000, 9), (1, 500):
    add(
        "smallblas",
        f"solve_spd, {count} of {n}x{n}",
        _spd,
        count,
        n,
        targets={"np.linalg.solve": 8 if count > 1 else 1},
    )
