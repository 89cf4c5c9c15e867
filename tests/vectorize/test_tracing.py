"""What traces, beside the same function on plain NumPy, and what the errors say."""

import dataclasses
import functools
import math
import traceback
import types

import numba
import numpy as np
import pytest
import scipy.linalg
from numpy import array

import numkern
from numkern import linalg as la
from numkern._runtime.digest import digest
from tests.support import assert_same_bits
from tests.vectorize.trees import TREES, forest, forest_inputs


def assert_as_plain(function, *arguments, exactly=False):
    found = function(*arguments)
    plain = np.vectorize(function.__wrapped__, signature=function.signature)(*arguments)
    for ours, theirs in zip(*((x if isinstance(x, tuple) else [x]) for x in (found, plain)), strict=True):
        np.testing.assert_allclose(
            ours, theirs, rtol=0 if exactly else 1e-12, atol=0 if exactly else 1e-12, strict=True
        )


def flat(*values):
    return np.concatenate([np.ravel(value) for value in values])


def test_random_expression_trees():
    assert_as_plain(forest, *forest_inputs())
    assert len({digest(tree(*(x[0] for x in forest_inputs()))) for tree in TREES}) > len(TREES) / 2


def skew(v):
    return array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


GRAVITY = np.array([0.0, 0.0, -9.81])


def test_building_and_assigning(rng):
    @numkern.vectorize("(3),(3,3),()->(k)")
    def build(v, a, t):
        f, u, b, made = np.eye(4), np.zeros_like(v), a.copy(), np.zeros((2, 3))
        f[0, 2] = f[1:3, 3] = t
        for i in range(3):
            u[i] = v[(i + 1) % 3] * i
        row = b[1]
        row += GRAVITY * t
        b[:, ::2] = b[:, ::-2] - b.T[:, :2]
        total = same = v[0]
        total += 1
        made[np.array([1, 0])] = np.stack([u, v]) if len(v) == 3 and np.ones(1)[0] > 0 else 0
        blocks = np.block([[a, v[:, None]], [np.zeros((1, 3)), np.ones((1, 1))]]) @ scipy.linalg.inv(
            2 * np.eye(4)
        )
        return flat(
            f, b, skew(v), total, same, made, blocks, np.diag([t, 1]), np.diag(a), np.tril(a), np.full(2, t)
        )

    assert_as_plain(build, rng.normal(size=(9, 3)), rng.normal(size=(2, 1, 3, 3)), 0.25, exactly=True)


def test_numpy_functions(rng):
    @numkern.vectorize("(n),(n,n)->(k),()")
    def everything(v, a):
        norms = [np.linalg.norm(x, order) for x in (v, a) for order in (None, 1, 2, np.inf)]
        reduced = [f(a, axis) for f in (np.sum, np.prod, np.max, np.min, np.mean) for axis in (None, 0, -1)]
        paired = [np.dot(a, v), v.dot(v), np.outer(v, a[0]), np.cross(v, a), np.trace(a), v % -0.3, v // 0.3]
        single = [np.clip(v, -0.5, a[0]), np.sign(v), np.floor(a), abs(v) ** 1.7, v**3, 2**v, (v > 0).sum()]
        masks = [np.where((v > 0) & ~(a[0] > v) | (v == 0), v, 2), np.minimum(v, 0), (a < 1).all(axis=1) * v]
        return flat(*norms, *reduced, *paired, *single, *masks, np.sum([v[0], 1, v[1]])), (v > 1).any()

    assert_as_plain(everything, rng.normal(size=(30, 3)), rng.normal(size=(30, 3, 3)))


def test_tensors_and_further_functions(rng):
    @numkern.vectorize("(n),(n,n)->(k)")
    def further(v, a):
        spelled = {"ij,j": (a, v), "ii": (a,), "ji": (a,), "...i,i->...": (a, v), "i,ij,j": (v, a, v)}
        sums = [np.einsum(text, *operands) for text, operands in spelled.items()]
        products = [np.tensordot(a, a.T), np.tensordot(a, v, (0, 0)), np.inner(a, v), np.kron(v, a[:2])]
        chains = [np.linalg.multi_dot([v, a, a]), *(np.linalg.matrix_power(a, n) for n in (-1, 0, 3))]
        running = [v.cumsum(), np.cumprod(a, -1), np.diff(a, axis=0), np.polyval(v, a[0]), a.std(0, ddof=1)]
        single = [
            np.sinh(v),
            np.cosh(v),
            np.log10(abs(v)),
            np.sinc(v),
            (3 * v).astype(int),
            np.fmin(v, np.nan),
        ]
        joined = [np.r_[v, 1, 0:2], np.c_[v, a], np.append(v, 1), *np.split(v, [1]), np.subtract.outer(v, v)]
        scalars = [math.atan2(v[0], 2), math.hypot(*v), v[:1].item(), np.linalg.det([v[:2], [1, v[2]]])]
        k, start = np.zeros((3, 3)), 2 * GRAVITY
        np.fill_diagonal(k, v)
        np.add.at(k, ([0, 0, 2], 1), v)
        start += v
        constants = [np.cbrt(np.ones(2) * 8), v[np.array([0.5, 2.0]).argmax()], np.isclose(v, v[0])]
        chosen = [
            np.select([v > 1, v > 0], [v, 2]),
            np.divide(1, v, out=np.zeros(3), where=v > 0),
            v.round(1),
        ]
        return flat(
            *chosen,
            np.insert(v, 1, 2),
            v.tolist(),
            *sums,
            *products,
            *chains,
            *running,
            *single,
            *joined,
            *scalars,
            k,
            start,
            *constants,
        )

    assert_as_plain(further, rng.normal(size=(9, 3)), rng.normal(size=(9, 3, 3)))
    logarithms = numkern.vectorize("()->(),()")(lambda x: (np.log2(2.0**x), np.log10(10.0**x)))
    np.testing.assert_array_equal(logarithms(np.arange(-300, 300)), [np.arange(-300, 300)] * 2)


def test_complex_values(rng):
    @numkern.vectorize("(n),(n,n),()->(k),(j)")
    def waves(z, a, t):
        w = np.zeros(2, complex)
        w[0] = -abs(t)
        w.imag[1] = t
        part = w.real
        part[1:] += 2
        w[1] *= 2
        values = [
            f(z) for f in (np.exp, np.log, np.sqrt, np.sin, np.cos, np.square, np.tan, np.sinh, np.cosh)
        ]
        mixed = [z / t, t / z, z.conj() @ a, np.exp(1j * t), z**-3, z**t, np.sqrt(w), np.linalg.solve(a, z)]
        return flat(*values, *mixed), flat(
            part, abs(z), np.angle(z), z.real, z.imag, np.linalg.norm(z), z == z[0]
        )

    assert_as_plain(
        waves, rng.normal(size=(20, 4)).view(complex), rng.normal(size=(20, 2, 2)), rng.normal(size=20)
    )


@pytest.mark.parametrize(("module", "n"), [(np.linalg, 2), (la, 10)], ids=["numpy", "numkern"])
def test_linalg_has_its_own_bits(rng, module, n):
    def calls(m, a, b):
        spd = la.matmul(a, a.swapaxes(-1, -2))
        some = [m.solve(a, b), m.det(a), *m.eigh(a), m.cholesky(spd), *m.qr(b), la.solve_spd(spd, b)]
        return some if n > 2 else [*some, m.inv(a), *m.slogdet(a), *m.svd(a), m.pinv(b), *m.lstsq(a, b)[::3]]

    a, b = rng.normal(size=(13, n, n)), rng.normal(size=(13, n, 1))
    a[3, 0] *= 2.0**-100
    found = numkern.vectorize("(n,n),(n,1)->(k)")(lambda a, b: flat(*calls(module, a, b)))(a, b)
    assert_same_bits(found, np.concatenate([x.reshape(13, -1) for x in calls(la, a, b)], axis=1))


def test_vectorized_functions_call_each_other(rng):
    unit = numkern.vectorize("(n)->(n)")(lambda v: v / np.sqrt((v * v).sum()))
    both = numkern.vectorize("(m,n)->(m,n),(n)")(lambda a: (unit(a), unit(a[0] + 1)))
    a = rng.normal(size=(9, 2, 3))
    assert_same_bits(both(a)[0], unit(a))
    assert_same_bits(both(a)[1], unit(a[:, 0] + 1))


def test_an_edited_helper_or_constant_never_runs_old_code():
    module, weights = types.ModuleType("mine"), np.array([1.0, 2.0])
    exec("import numpy as np\nscale = 2\ndef helper(x): return np.array([x * scale, 1])", vars(module))
    function = numkern.vectorize("()->()")(lambda x: module.helper(x) @ weights)
    assert function(3) == 8
    module.scale = 3
    assert function(3) == 11
    weights[1] = 0
    assert function(3) == 9
    exec("def helper(x): return np.array([-x, 1])", vars(module))
    assert function(3) == -3


def test_a_changed_setting_never_runs_old_code():
    module, settings, space = types.ModuleType("mine"), {"gains": [1.0]}, types.SimpleNamespace(offset=0.0)
    exec("scale = 2\ndef inner(): return scale\ndef constant(): return inner()", vars(module))
    function = numkern.vectorize("()->()")(
        lambda x: x * module.constant() * settings["gains"][0] + space.offset
    )
    assert function(1) == 2
    module.scale = 3
    assert function(1) == 3
    settings["gains"][0] = 2.0
    assert function(1) == 6
    space.offset = 1.0
    assert function(1) == 7


@dataclasses.dataclass
class Motion:
    dt: float = 0.5

    def transition(self, x):
        f = np.eye(2)
        f[0, 1] = self.dt * x[1]
        return f


class Damped(Motion):
    def transition(self, x):
        return super().transition(x) * self.decay(x[0])

    @staticmethod
    def decay(t):
        return math.exp(-t) if np.isscalar(t) and isinstance(t, float) else 0.0

    def step(self, x, gain=2.0):
        return self.transition(x) @ x * gain + Turn(x[0]).matrix @ swapped(x)


class Turn:
    def __init__(self, angle):
        self.parts = np.zeros(2)
        self.parts[:] = math.cos(angle), math.sin(angle)

    @property
    def matrix(self):
        import numpy

        matrix = numpy.eye(2) * self.parts[0]
        matrix[1, 0] = self.parts[1]
        return matrix


@numba.njit
def swapped(x):
    y = np.empty(2)
    y[0], y[1] = x[1], x[0]
    return y


def test_methods_objects_and_keywords(rng, monkeypatch):
    motion, x = Damped(), rng.normal(size=(5, 2))
    step = numkern.vectorize("(n),()->(n)")(motion.step)
    bound = numkern.vectorize("(n)->(n)")(functools.partial(motion.step, gain=2.0))
    assert_same_bits(step(x), bound(x))
    assert_same_bits(step(gain=2.0, x=x), bound(x))
    with pytest.raises(TypeError, match="unexpected keyword gian"):
        step(x, gian=2.0)
    motion.dt = 0.25
    monkeypatch.setitem(globals(), "swapped", swapped.py_func)
    assert_as_plain(bound, x)
    assert vars(motion) == {"dt": 0.25}


def test_a_stored_array_cannot_reach_another_trace():
    stored = {}
    function = numkern.vectorize("(n)->()")(lambda v: v[0] * stored.setdefault("one", np.ones(1))[0])
    assert function([2.0]) == 2
    with pytest.raises(TypeError, match="outlived its call"):
        function([2.0, 3.0])


def assigns_into_a_captured_array(v):
    GRAVITY[0] = v[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: v if v[0] > 0 else -v, r"`if`.*np\.where"),
        (lambda v: v * max(v[0], 0), r"`max`.*np\.where"),
        (lambda v: v[v > 0], r"mask.*np\.where"),
        (lambda v: v * float(v[0]), r"leave out float\(\)"),
        (lambda v: np.sort(v), r"cannot trace np\.sort"),
        (lambda v: np.cbrt(v), r"cannot trace np\.cbrt"),
        (lambda v: np.fft.fft(v), r"cannot trace np\.fft\.fft"),
        (lambda v: np.arcsin(1j * v), r"np\.arcsin of complex numbers"),
        (lambda v: scipy.linalg.solve(np.diag(v), v), "cannot trace a function of SciPy"),
        (lambda v: v.argmax(), "cannot trace the attribute argmax"),
        (lambda v: np.linalg.inv(np.eye(17) * v[0]), r"shape \(17, 17\)"),
        (lambda v: v @ np.ones(2), r"got \(3,\) and \(2,\)"),
        (lambda v: sum(v * k for k in range(10**9)), "more than 60,000 operations"),
        (lambda v: np.zeros((5000, 5000)), "more than 60,000 operations"),
        (assigns_into_a_captured_array, "made inside the function"),
        (lambda v: [np.add(v, 1, out=GRAVITY), v + GRAVITY][1], "made inside the function"),
    ],
)
def test_errors_teach_at_the_users_line(function, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message) as refusal:
        numkern.vectorize("(n)->(n)")(function)(np.ones(3))
    lines = [frame.lineno for frame in traceback.extract_tb(refusal.tb) if frame.name == function.__name__]
    assert lines[-1] - function.__code__.co_firstlineno in (0, 1)


def test_results_and_arguments_must_match_the_signature():
    with pytest.raises(
        ValueError, match=r"result 1 of .*test_tracing.py, line \d+\) has shape \(2,\).* \(3,\)"
    ):
        numkern.vectorize("(n)->(),(n)")(lambda v: (v[0], v[1:]))(np.ones(3))
    with pytest.raises(ValueError, match="returned 1 results"):
        numkern.vectorize("(n)->(),()")(lambda v: v[0])(np.ones(3))
    with pytest.raises(
        ValueError, match=r"u and v must have shapes \(..., n\) and \(..., n\), got \(3,\) and \(2,\)"
    ):
        numkern.vectorize("(n),(n)->()")(lambda u, v: u @ v)(np.ones(3), np.ones(2))
    with pytest.raises(ValueError, match="signature must look like"):
        numkern.vectorize("n->n")
    with pytest.raises(TypeError, match="needs a signature"):
        numkern.vectorize(abs)
