import functools
import os

import numba
import numpy as np

import numkern
from bench.compiled import filter_by_eigen
from bench.kalman import in_loops, kalman, on_stacks, problem
from bench.table import add, lazy, optional
from examples.stiffness import EDGES


def _scan(rng, n):
    x, p, zs, *model = arrays = problem(rng, n, 512, 40)

    def ours():
        return kalman.scan((x, p), (zs,), model, threads=1)[1][0]

    def eigen():
        np.testing.assert_allclose(filter_by_eigen(*arrays), ours(), atol=1e-9)
        return lambda: filter_by_eigen(*arrays)

    def stacks():
        state = x, p
        for z in zs:
            *state, _ = on_stacks(*state, z, *model)

    return ours, lazy(eigen), stacks


def _step(rng, n):
    x, p, (z,), *model = problem(rng, n, 1024, 1)
    arrays = x, p, z, *(np.tile(matrix, (len(x), 1, 1)) for matrix in model)

    def jitted():
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
        jax = optional("jax")
        jax.config.update("jax_enable_x64", True)
        step, held = jax.jit(functools.partial(on_stacks, xp=jax.numpy)), list(map(jax.numpy.asarray, arrays))
        step(*held)
        return lambda: jax.block_until_ready(step(*held))

    return lambda: kalman(*arrays, threads=1), lambda: on_stacks(*arrays), lazy(jitted)


def _fixed(rng, n):
    (x,), (p,), zs, *model = problem(rng, n, 1, 1000)
    step = kalman.fixed(x.shape, p.shape, zs.shape[2:], *(matrix.shape for matrix in model))

    @numba.njit
    def ours(x, p, zs, f, q, h, r, likelihoods):
        for t in range(len(zs)):
            step(x, p, zs[t], f, q, h, r, x, p, likelihoods[t : t + 1])

    return [
        lambda run=run: run(x.copy(), p.copy(), zs[:, 0], *model, np.empty(len(zs)))
        for run in (ours, in_loops)
    ]


def _stiffness(corners):
    edges = corners[..., 1:, :] - corners[..., :1, :]
    gradients = np.linalg.inv(edges) @ EDGES
    return gradients.swapaxes(-1, -2) @ gradients * (abs(np.linalg.det(edges)) / 6)[..., None, None]


def _rotated(vector, point):
    angle = np.sqrt((vector * vector).sum(axis=-1, keepdims=True))
    axis, cosine = vector / angle, np.cos(angle)
    along = (axis * point).sum(axis=-1, keepdims=True) * (1 - cosine)
    return point * cosine + np.cross(axis, point) * np.sin(angle) + axis * along


def _on_stacks(rng, function, signature, *shapes):
    ours, arrays = (
        numkern.vectorize(signature)(function),
        [rng.normal(size=(4099, *shape)) for shape in shapes],
    )
    return lambda: ours(*arrays, threads=1), lambda: function(*arrays)


def _elementary(rng, ufunc):
    @numba.njit
    def loop(x, out):
        for i in range(len(x)):
            out[i] = ufunc(x[i])

    # NumPy takes a scalar loop for arrays that happen to be neighbours in memory.
    ours, (x, _, out) = numkern.vectorize("()->()")(ufunc), rng.uniform(0.01, 20, (3, 50_001))
    return lambda: ours(x, out=out, threads=1), lambda: loop(x, out), lambda: ufunc(x, out=out)


for n in 4, 6, 9:
    add("vectorize", f"Kalman scan, {n} states", _scan, n, targets={"Eigen": 3, "NumPy": 20})
for n in 4, 6:
    add("vectorize", f"Kalman step, {n} states, a model each", _step, n, targets={"NumPy": 8, "JAX": 8})
add("vectorize", "Kalman fixed in @njit, 6 states", _fixed, 6, targets={"Numba loops": 1.5})
add(
    "vectorize",
    "tetrahedron stiffness",
    _on_stacks,
    _stiffness,
    "(4,3)->(4,4)",
    (4, 3),
    targets={"NumPy": 10},
)
add(
    "vectorize", "rotation of points", _on_stacks, _rotated, "(3),(3)->(3)", (3,), (3,), targets={"NumPy": 10}
)
for ufunc in np.exp, np.log, np.sin:
    add("vectorize", ufunc.__name__, _elementary, ufunc, targets={"Numba loop": 3, "NumPy": 0.7})
