"""Time the methods that choose their own step on a9a, beside plain NumPy versions of them.

python -m examples.benchmarks.own_step
"""

import time
import warnings
from collections import deque
from functools import partial
from itertools import islice
from unittest.mock import patch

import numpy as np
from scipy.special import expit

from examples.benchmarks.cases import race
from examples.datasets import load
from sksg import SGClassifier
from sksg.compiling.jit import Kernel
from tests import reference_steps

ALPHA, EPOCHS = 1e-4, 100


class Plain:
    """`sigmoid_squared` as one would write it in NumPy. A whole sample is not copied."""

    def __init__(self, X, y):
        self.A, self.y, self.n = np.column_stack([X, np.ones(len(X))]), (y > 0) * 1.0, len(X)
        self.l2 = np.append(np.full(X.shape[1], ALPHA), 0)

    def zeros(self):
        return np.zeros(self.A.shape[1])

    def _at(self, x, rows):
        A, y = (self.A, self.y) if len(rows) == self.n else (self.A[rows], self.y[rows])
        return A, y, expit(A @ x)

    def value(self, x, rows):
        _, y, p = self._at(x, rows)
        return np.mean((p - y) ** 2) + self.l2 @ x**2 / 2

    def gradient(self, x, rows):
        A, y, p = self._at(x, rows)
        return (2 * (p - y) * p * (1 - p)) @ A / len(y) + self.l2 * x

    def hessian(self, x, rows):
        A, y, p = self._at(x, rows)
        bends = 2 * p * (1 - p) * (p * (1 - p) + (p - y) * (1 - 2 * p)) / len(y)
        return lambda v: (bends * (A @ v)) @ A + self.l2 * v


def kernel_share(fit):
    """Return the share of the call's time that compiled kernels take, on one thread."""
    inside, bound = [], Kernel.bound

    def timed(function, *arguments):
        start = time.perf_counter()
        result = function(*arguments)
        inside.append(time.perf_counter() - start)
        return result

    with patch.object(Kernel, "bound", lambda *given: partial(timed, bound(*given))):
        start = time.perf_counter()
        fit()
        return sum(inside) / (time.perf_counter() - start)


def main():
    X, y = load("a9a")
    f, rng = Plain(X, y), np.random.default_rng(0)

    def draw(size):
        return rng.choice(f.n, size, replace=False) if size < f.n else range(f.n)

    methods = {
        "trish": (
            {"eta0": 0.1, "max_iter": 10},
            lambda: reference_steps.trish(f, 0.1, 64, 10, pilot_step=0.1),
        ),
        "aprox": ({"eta0": 1.0, "max_iter": 2}, lambda: reference_steps.aprox(f, 1.0, 1, 2)),
        "armijo": (
            {"solver": "sgd", "learning_rate": "armijo", "eta0": 1.0, "max_iter": 10},
            lambda: reference_steps.armijo(f, 1.0, 64, 10),
        ),
        "storm": ({}, lambda: reference_steps.storm(f, draw=draw)),
        "sirtr": ({}, lambda: reference_steps.sirtr(f, draw)),
        "iretr": ({}, lambda: reference_steps.sirtr(f, draw, f.hessian)),
    }
    print("| Method | Fit, ms | Times as fast as NumPy | Share in kernels |\n|---|--:|--:|--:|")
    for name, (given, plain) in methods.items():
        shared = {"solver": name, "max_iter": EPOCHS, "tol": None, "standardize": False, "random_state": 0}
        model = SGClassifier("sigmoid_squared", alpha=ALPHA, **shared | given).fit(X, y)
        count = len(model.history_["radius"]) if "radius" in model.history_ else None
        fit = partial(model.fit, X, y)
        ours, theirs = race(fit, lambda plain=plain, count=count: deque(islice(plain(), count), 0))
        model.set_params(n_jobs=1)
        print(f"| `{name}` | {1e3 * ours:.0f} | {theirs / ours:.1f} | {kernel_share(fit):.0%} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
