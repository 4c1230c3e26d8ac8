"""Slow, obvious NumPy versions of the methods that choose their own step. They share no code with sksg.

`f` is a `reference.Objective`. Each method yields its iterates; rows come in turn unless `draw` is given.
"""

import itertools
import math

import numpy as np
from numpy.linalg import norm

from tests.reference import batches


def trish(f, step, size, epochs, gamma_1=4.0, gamma_2=0.5, pilot_step=None):
    x, norms = f.zeros(), []
    for rows in batches(f.n, size, 1 if pilot_step else 0):
        norms.append(norm(f.gradient(x, rows)))
        x = x - pilot_step * f.gradient(x, rows)
    x, typical = f.zeros(), np.mean(norms or 1)
    gamma_1, gamma_2 = gamma_1 / typical, gamma_2 / typical
    for rows in batches(f.n, size, epochs):
        g = f.gradient(x, rows)
        if norm(g) < 1 / gamma_1:
            x = x - step * gamma_1 * g
        elif norm(g) <= 1 / gamma_2:
            x = x - step * g / norm(g)
        else:
            x = x - step * gamma_2 * g
        yield x


def aprox(f, step, size, epochs):
    x = f.zeros()
    for k, rows in enumerate(batches(f.n, size, epochs), 1):
        g = f.gradient(x, rows)
        x = x - min(step * k**-0.6, f.value(x, rows) / norm(g) ** 2) * g
        yield x


def armijo(f, step, size, epochs):
    x = f.zeros()
    for rows in batches(f.n, size, epochs):
        g = f.gradient(x, rows)
        step *= 2 ** (size / f.n)
        while f.value(x - step * g, rows) > f.value(x, rows) - 0.1 * step * norm(g) ** 2:
            step *= 0.9
        x = x - step * g
        yield x


def in_turn(n):
    numbers = itertools.cycle(range(n))
    return lambda size: np.array([next(numbers) for _ in range(size)]) if size < n else np.arange(n)


def storm(f, rows_per_iteration=100, draw=None):
    x, radius, draw = f.zeros(), 1.0, draw or in_turn(f.n)
    for k in itertools.count():
        size = min(f.n, max(rows_per_iteration * k + x.size + 1, math.ceil(1 / radius**2)))
        g = f.gradient(x, draw(size))
        s = -radius * g / norm(g)
        tried = norm(g) >= 1e-3 * radius
        if tried and f.value(x, draw(size)) - f.value(x + s, draw(size)) >= 0.1 * radius * norm(g):
            x, radius = x + s, min(2 * radius, 10)
        else:
            radius /= 2
        yield x


def sirtr(f, draw=None, hessian=None):
    """With `hessian(x, rows)`, which returns the product with a vector, it is IRETR."""
    n, x, draw = f.n, f.zeros(), draw or in_turn(f.n)
    radius, theta, first = 10.0 if hessian else 1.0, 0.9, math.ceil(0.1 * n)
    size, stored = first, f.value(x, draw(first))
    while True:
        restored = min(n, math.ceil(1.2 * size))
        t = math.ceil(restored - 100 * radius**2)
        trial = n if size == n else restored if t < first else n if t > 0.95 * n else t
        rows, part = draw(trial), math.ceil(0.1 * trial)
        if size == n and not hessian:
            part = min(n, max(part, math.ceil(1 / radius**2)))
        inner = draw(part) if trial == n else rows[:part]
        g = f.gradient(x, rows if hessian else inner)
        if hessian:
            product = hessian(x, inner)
            s = steihaug(g, product, radius)
            fall = -np.vdot(g, s) - np.vdot(s, product(s)) / 2
        else:
            s, fall = -radius * g / norm(g), radius * norm(g)
        a, d = stored - (stored if size == n else f.value(x, rows)) + fall, (restored - size) / n
        if theta * a + (1 - theta) * d < 0.1 * d:
            theta = min(theta, 0.9 * d / (d - a))
        predicted, after = theta * a + (1 - theta) * d, f.value(x + s, rows)
        actual = theta * (stored - after) + (1 - theta) * (trial - size) / n
        if actual >= 0.1 * predicted and (hessian or norm(g) >= 1e-6 * radius):
            x, size, stored = x + s, trial, after
            radius = min(2 * radius, 100) if not hessian or actual >= 0.75 * predicted else radius
        else:
            radius /= 2
        yield x


def steihaug(g, product, radius):
    s, r, p = 0 * g, g, -g
    for _ in range(100):
        bend = np.vdot(p, product(p))
        length = np.vdot(r, r) / bend
        if bend <= 0 or norm(s + length * p) >= radius:
            return s + np.roots([np.vdot(p, p), 2 * np.vdot(s, p), np.vdot(s, s) - radius**2]).max() * p
        s, r, old = s + length * p, r + length * product(p), r
        if norm(r) <= 1e-3 * norm(g):
            break
        p = -r + np.vdot(r, r) / np.vdot(old, old) * p
    return s
