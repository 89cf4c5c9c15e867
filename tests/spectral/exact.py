"""Sums from exact phases, at the working precision of mpmath."""

from fractions import Fraction

import mpmath


def paired(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def exact_cis(turns):
    turns = Fraction(turns) % 1
    return mpmath.expjpi(2 * mpmath.mpf(turns.numerator) / turns.denominator)


def exact_sum(run, t):
    mirror = run.amps.conj() if isinstance(run.mirror, str) else [] if run.mirror is None else run.mirror
    return mpmath.fsum(
        mpmath.mpc(a)
        * exact_cis(sign * (Fraction(run.offset) + Fraction(run.step) * (run.first + j)) * Fraction(t))
        for sign, amps in ((1, run.amps), (-1, mirror))
        for j, a in enumerate(amps)
    )
