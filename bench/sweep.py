"""Time public functions beside NumPy or SciPy on random sizes, layouts and dtypes, and list the worst."""

import argparse
import functools
import timeit
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

from bench.kalman import kalman, on_stacks, problem
from numkern import hessenberg, leastsq, linalg, ortho, smallblas, spectral

#: A job counts when the peer needs this many seconds for it.
WORK = 20e-6
#: Ratios above this are within the noise of a short timing.
LEVEL = 0.95


class Job(NamedTuple):
    function: Callable
    arguments: tuple
    peer: Callable
    compiles: bool = True


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def size(self, highest, lowest=1):
        """Even on a log scale, and often a power of two."""
        n = int(np.exp(self.rng.uniform(np.log(lowest), np.log(max(lowest, highest) + 1))))
        return max(lowest, 1 << n.bit_length() - 1) if self.rng.random() < 0.3 else n

    def laid_out(self, values, dtype=None):
        dtype = dtype or self.rng.choice(["f4", "f8"], p=[0.2, 0.8])
        return np.array(values, dtype, order=self.rng.choice(["C", "F"], p=[0.6, 0.4]))

    def array(self, *shape, dtype=None):
        return self.laid_out(self.rng.normal(size=shape), dtype)

    def stacks(self, items, *shapes, dtype=None):
        """Stacks of about this many numbers that broadcast, each in one of the layouts that users bring."""
        count = self.size(items // sum(m * n for m, n in shapes))
        inner = self.size(min(count, 9))
        batches = [
            [(count,)] * 2,
            [(count,), ()],
            [(count // inner, 1), (inner,)],
            [(count // inner, inner)] * 2,
        ]
        chosen = batches[self.rng.choice(4, p=[0.55, 0.15, 0.15, 0.15])]
        return [self._stack(batch, shape, dtype) for batch, shape in zip(chosen, shapes)]

    def _stack(self, batch, shape, dtype):
        layout = self.rng.choice(["C", "F", "transposed", "blocks", "some"], p=[0.5, 0.1, 0.2, 0.1, 0.1])
        room = np.add([*batch, *shape], 2 * (layout in ("blocks", "some")))
        if layout == "some":
            room[-2:] = shape
        values = self.rng.normal(size=(*room, 2))
        values = values.view(complex) if np.dtype(dtype).kind == "c" else values
        values = np.array(
            values[..., 0],
            dtype or self.rng.choice(["f4", "f8"], p=[0.2, 0.8]),
            order="F" if layout == "F" else "C",
        )
        values = values[tuple(map(slice, (*batch, *shape)))]
        return values.swapaxes(-1, -2).copy().swapaxes(-1, -2) if layout == "transposed" else values

    def dtype(self):
        return self.rng.choice(["f8", "f4", "c16", "c8"], p=[0.6, 0.15, 0.2, 0.05])

    def basis(self):
        n = self.size(300_000, 20)
        columns = self.rng.normal(size=(n, self.size(min(n // 2, 300, 4e6 // n))))
        return self.laid_out(np.linalg.qr(columns)[0], "f4")

    def definite(self):
        n = self.size(1500)
        a = self.rng.normal(size=(self.size(1e6 // n**2), n, n))
        return self.laid_out(a + a.swapaxes(1, 2) + (4 * n + 13) * np.eye(n), "f8")

    def system(self):
        """A matrix, a vector and some points."""
        n = self.size(700, 2)
        return self.array(n, n), self.array(n), 1j * self.rng.normal(size=self.size(min(1000, 3e6 // n**2)))


JOBS = {}


def job(make):
    JOBS[make.__name__] = make
    return make


def wide(x):
    return x.astype(float, copy=False)


def _product(function, a, b, out):
    return Job(function, (a, b, out), lambda: np.matmul(wide(a), wide(b), out=out))


@job
def matmul(draw):
    m, k, n = (draw.size(1500, 2) for _ in range(3))
    return _product(smallblas.matmul, draw.array(m, k), draw.array(k, n), np.empty((m, n)))


@job
def skinny(draw):
    short = draw.size(32, 2), draw.size(32, 2)
    m, k, n = draw.rng.permutation([*short, draw.size(4e6 // sum(short), 1000)])
    return _product(smallblas.matmul, draw.array(m, k), draw.array(k, n), np.empty((m, n)))


@job
def stack(draw):
    m, k, n = (draw.size(90) for _ in range(3))
    a, b = draw.stacks(2e6, (m, k), (k, n))
    return _product(smallblas.matmul, a, b, np.empty((a @ b).shape))


@job
def matvec(draw):
    m, k = draw.size(5000, 16), draw.size(5000, 16)
    return _product(smallblas.matvec, draw.array(m, k), draw.array(k), np.empty(m))


@job
def cholesky(draw):
    a = draw.definite()
    return Job(smallblas.cholesky, (a,), lambda: np.linalg.cholesky(a))


@job
def solve_spd(draw):
    a = draw.definite()
    b = draw.array(*a.shape[:2], draw.size(100))
    return Job(smallblas.solve_spd, (a, b), lambda: np.linalg.solve(a, b))


def _of_linalg(name, draw):
    """Mostly small matrices. The peer of `lstsq` is a loop, and that of the other solves is `solve`."""
    largest = 16 if draw.rng.random() < 0.7 else 300
    m, n = draw.size(largest, 2), draw.size(largest, 2)
    rectangular = name in ("matmul", "qr", "svd", "svdvals", "pinv", "lstsq")
    shapes = [(m, n if rectangular else m)]
    if name.startswith("solve") or name in ("matmul", "lstsq"):
        shapes.append((n if name == "matmul" else m, draw.size(8)))
    a, *others = draw.stacks(2e5, *shapes, dtype=draw.dtype())
    if name in ("cholesky", "solve_spd"):
        a[...] = a @ a.conj().swapaxes(-1, -2) + np.eye(m)
    if name == "solve_triangular":
        a[...] = np.triu(a) + m * np.eye(m)

    def loop():
        batch = np.broadcast_shapes(a.shape[:-2], others[0].shape[:-2])
        left, right = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, *others))
        return [np.linalg.lstsq(left[i], right[i]) for i in np.ndindex(batch)]

    peer = functools.partial(getattr(np.linalg, name.partition("_")[0]), a, *others)
    return Job(getattr(linalg, name), (a, *others), loop if name == "lstsq" else peer)


for name in linalg.__all__:
    if name.islower() and name not in ("matvec", "eig", "eigvals"):
        JOBS[f"linalg.{name}"] = functools.partial(_of_linalg, name)


def _general(name, draw):
    n = draw.size(16 if draw.rng.random() < 0.5 else 400, 2)
    (a,) = draw.stacks(5e4 + n * n, (n, n))
    return Job(getattr(linalg, name), (a,), lambda: getattr(np.linalg, name)(a), compiles=False)


JOBS |= {f"linalg.{name}": functools.partial(_general, name) for name in ("eig", "eigvals")}


@job
def vectorize(draw):
    x, p, (z,), *model = problem(draw.rng, draw.size(12, 2), draw.size(20_000), 1)
    model = [np.tile(matrix, (len(x), 1, 1)) if draw.rng.random() < 0.3 else matrix for matrix in model]
    arrays = [draw.laid_out(values, "f8") for values in (x, p, z, *model)]
    return Job(kalman, tuple(arrays), lambda: on_stacks(*arrays), compiles=False)


def _transform(name, phases, **arguments):
    from ducc0 import nufft

    return lambda: getattr(nufft, name)(
        coord=phases[:, None], epsilon=1e-13, nthreads=1, forward=False, **arguments
    )


@job
def tabulate(draw):
    amps, t = wide(draw.array(draw.size(1e5, 100))) + 1j, draw.rng.random(draw.size(3e5, 100))

    def tabulated(amps, t, threads=None):
        return spectral.each(spectral.tabulate(spectral.Run(1, 2, amps), threads=threads), t, threads=threads)

    return Job(tabulated, (amps, t), _transform("u2nu", t, grid=amps), compiles=False)


@job
def analyze(draw):
    count, t = draw.size(1e5, 2), draw.rng.random(draw.size(3e5, 100))
    values = wide(draw.array(len(t))) + 1j
    peer = _transform("nu2u", t, points=values, out=np.empty(count, complex))
    return Job(spectral.analyze, (t, values, 1.0, 2.0, count), peer, compiles=False)


@job
def each(draw):
    amps, t = draw.array(draw.size(3000)) + 1j, draw.array(draw.size(2e5))
    run = spectral.Run(1, 2, amps)
    return Job(spectral.each, (run, t), lambda: np.exp(1j * t) * np.polyval(amps, np.exp(2j * t)))


@job
def horner(draw):
    amps, z = draw.array(draw.size(3000)) + 1j, np.exp(1j * draw.array(draw.size(2e5)))
    return Job(spectral.horner, (amps, z), lambda: np.polyval(amps, z))


@job
def cis(draw):
    turns = draw.array(draw.size(1e6))
    return Job(spectral.cis, (turns,), lambda: np.exp(2j * np.pi * wide(turns)))


@job
def accumulate(draw):
    m, p = draw.size(1000), draw.size(50)
    n = draw.size(4e6 // (m + p))
    gram, cross, design, target = np.zeros((m, m)), np.zeros((m, p)), draw.array(n, m), draw.array(n, p)

    def peer():
        x = wide(design)
        np.add(gram, x.T @ x, out=gram)
        np.add(cross, x.T @ wide(target), out=cross)

    return Job(leastsq.accumulate, (gram, cross, design, target), peer)


@job
def lstsq(draw):
    m, p = draw.size(500), draw.size(30)
    n = draw.size(2e6 // (m + p), max(2, m // 8))
    x, y = draw.array(n, m), draw.array(n, p)
    if draw.rng.random() < 0.1:
        x[:, 0] = x[:, -1]
    return Job(leastsq.lstsq, (x, y), lambda: np.linalg.lstsq(wide(x), wide(y)), compiles=False)


def _table(draw, most_columns):
    m = draw.size(most_columns)
    n = draw.size(1e6 // m, 20 * m)
    return draw.array(n, m), draw.array(n)


@job
def regress(draw):
    x, y = _table(draw, 200)

    def peer():
        design = np.c_[np.ones(len(x)), x]
        return np.linalg.lstsq(design, wide(y)), np.linalg.inv(design.T @ design)

    return Job(leastsq.regress, (x, y), peer, compiles=False)


@job
def by_group(draw):
    x, y = _table(draw, 20)
    groups = draw.rng.integers(draw.size(len(x) // (5 * x.shape[1])), size=len(x))

    def peer():
        order = np.argsort(groups, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        return [np.linalg.lstsq(wide(x[rows]), wide(y[rows])) for rows in parts]

    return Job(leastsq.by_group, (x, y, groups), peer, compiles=False)


@job
def rolling(draw):
    x, y = (values[:20_000] for values in _table(draw, 12))
    window = draw.size(len(x) // 2, 3 * x.shape[1])

    def peer():  # by differences of running sums, which is fast and inaccurate
        sums = np.cumsum(wide(x)[:, :, None] * np.c_[x, y][:, None], axis=0)
        sums = sums[window:] - sums[:-window]
        return np.linalg.solve(sums[..., :-1], sums[..., -1:])

    return Job(leastsq.rolling, (x, y, window), peer, compiles=False)


@job
def dot_widen(draw):
    a, b = draw.rng.random((2, draw.size(1e7)), np.float32)
    return Job(ortho.dot_widen, (a, b), lambda: wide(a) @ wide(b))


@job
def orthonormalize(draw):
    q = draw.basis()
    p = draw.size(min(200, 4e6 // len(q)))
    basis, x = draw.array(len(q), p, dtype="f4"), draw.array(len(q), dtype="f4")

    def peer():
        v, known = wide(basis * x[:, None]), wide(q)
        t = known.T @ v
        v -= known @ t
        energy = np.einsum("ij,ij->j", v, v)
        if (again := 9 * energy < np.einsum("ij,ij->j", t, t)).any():
            v[:, again] -= known @ (known.T @ v[:, again])
        return (v / np.sqrt(energy)).astype("f4")

    return Job(ortho.orthonormalize, (basis, x, np.arange(p), q), peer)


@job
def orthonormalize_col(draw):
    q = draw.basis()
    v, known = draw.rng.normal(size=len(q)), wide(q)

    def peer():
        np.subtract(v, known @ (v @ known), out=v)
        np.divide(v, np.sqrt(v @ v), out=v)

    return Job(ortho.orthonormalize_col, (v, q), peer)


@job
def reduce(draw):
    a = draw.system()[0]
    return Job(hessenberg.reduce, (a,), lambda: scipy.linalg.hessenberg(wide(a), calc_q=True), compiles=False)


@job
def eigenvectors(draw):
    a = draw.system()[0]
    values = np.linalg.eigvals(wide(a))[: draw.size(300)]
    return Job(hessenberg.eigenvectors, (a, values), lambda: np.linalg.eig(wide(a)), compiles=False)


def _by_lu(a, b, points):
    return np.linalg.solve(points[:, None, None] * np.eye(len(a)) - a, b[None, :, None])


@job
def solve_shifted(draw):
    a, b, points = draw.system()
    upper = draw.rng.random() < 0.5
    a = np.triu(a, -1) if upper else a
    return Job(hessenberg.solve_shifted, (a, points, b), lambda: _by_lu(a, b, points), upper)


@job
def frequency_response(draw):
    a, b, points = draw.system()
    return Job(hessenberg.frequency_response, (a, b, b, 0, points), lambda: b @ _by_lu(a, b, points), False)


def seconds(*calls):
    """The best time of each call, taken in turns so that both meet the same machine."""
    repeats = [max(1, int(5e-4 / min(timeit.repeat(call, number=1, repeat=2)))) for call in calls]
    rounds = [[timeit.timeit(call, number=n) / n for call, n in zip(calls, repeats)] for _ in range(5)]
    return np.min(rounds, axis=0)


@functools.cache
def compiled(function):
    return numba.njit(lambda *arguments: function(*arguments))


def _order(x):
    return (
        ""
        if x.flags.c_contiguous
        else "F"
        if x.flags.f_contiguous
        else "T"
        if x.swapaxes(-1, -2).flags.c_contiguous
        else "S"
    )


def spelled(arguments):
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    return ", ".join(f"{x.dtype.str[1:]}{list(x.shape)}{_order(x)}" for x in arrays)


def measure(make, draw, count, interfaces):
    """For each interface, the ratio, our time and the arguments of every job that counts."""
    results = {interface: [] for interface in interfaces}
    for _ in range(count):
        function, arguments, peer, compiles = make(draw)
        serial = functools.partial(function, *arguments, threads=1)
        sides = {"Python": (serial, peer), "threads": (functools.partial(function, *arguments), serial)}
        if compiles:
            sides["@njit"] = functools.partial(compiled(function), *arguments), peer
        for interface in sides.keys() & interfaces:
            ours, theirs = seconds(*sides[interface])
            if theirs >= WORK:
                results[interface].append((theirs / ours, ours, spelled(arguments)))
    return results


def main():
    parser = argparse.ArgumentParser("python -m bench.sweep", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=60, help="draws for each job")
    parser.add_argument("--worst", type=int, default=3, help="losses to list for each job and interface")
    parser.add_argument("--through", nargs="+", default=["Python", "@njit", "threads"])
    options = parser.parse_args()
    for name in options.jobs or JOBS:
        with threadpool_limits(1):
            results = measure(JOBS[name], Draw(options.seed), options.count, options.through)
        for interface, rows in results.items():
            if rows:
                ratios, losses = [row[0] for row in rows], sorted(row for row in rows if row[0] < LEVEL)
                spread = "worst {:.2f}x, median {:.2f}x, best {:.2f}x".format(
                    *np.quantile(ratios, [0, 0.5, 1])
                )
                print(f"{name}, {interface}: {spread}, {len(losses)} of {len(rows)} behind", flush=True)
                for ratio, ours, arguments in losses[: options.worst]:
                    print(f"    {ratio:.2f}x in {ours * 1e6:,.0f} µs: {arguments}")


if __name__ == "__main__":
    main()
