"""Minimise a quadratic plus an L1 penalty.

Coordinate descent finds the support, and a Newton step on the support, where the penalty is linear,
does what coordinate descent is slow at on correlated columns.
"""

from collections.abc import Callable

import numpy as np

from sksg.curvature import Quadratic
from sksg.formulas.penalties import soft_threshold
from sksg.jit import Kernel
from sksg.problem import Array


class MatrixQuadratic:
    """A `Quadratic` that is held as a matrix."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.diagonal = matrix, matrix.diagonal() + 1e-200

    def product(self, vector: Array, among: Array | None = None) -> Array:
        return (self.matrix if among is None else self.matrix[np.ix_(among, among)]) @ vector

    def descend(self, y: Array, gradient: Array, l1: Array, n_sweeps: int) -> None:
        _descend(self.matrix, self.diagonal, l1, gradient.copy(), y, n_sweeps)


@Kernel
def _descend(matrix: Array, diagonal: Array, l1: Array, gradient: Array, y: Array, n_sweeps: int) -> None:
    for _ in range(n_sweeps):
        for c in range(len(y)):
            new = soft_threshold(y[c] * diagonal[c] - gradient[c], l1[c]) / diagonal[c]
            if new != y[c]:
                move, line, y[c] = new - y[c], matrix[c], new
                for j in range(len(y)):
                    gradient[j] += move * line[j]


def minimise(
    quadratic: Quadratic,
    solve: Callable[[Array, Array], Array],
    start: Array,
    gradient: Array,
    l1: Array,
    accuracy: float,
    max_rounds: int,
) -> tuple[Array, float, bool]:
    """Return the minimiser, the model's fall there, and whether the last round added under `accuracy` of it.

    `solve(support, slope)` returns the Newton step on the coordinates numbered in `support`.
    """
    y, gradient, total = start.copy(), gradient.copy(), 0.0

    def fall_to(target: Array) -> tuple[float, Array]:
        change = quadratic.product(target - y)
        return float((y - target) @ (gradient + change / 2) + l1 @ (np.abs(y) - np.abs(target))), change

    for _ in range(max_rounds):
        target = y.copy()
        quadratic.descend(target, gradient, l1, 4)
        gained, change = fall_to(target)
        y, gradient = target, gradient + change

        support, step = np.flatnonzero((y != 0) | (l1 == 0)), np.zeros_like(y)
        step[support] = solve(support, (gradient + l1 * np.sign(y))[support])
        reach = np.where((step * y < 0) & (l1 > 0), -y / step, np.inf)
        first = min(1.0, float(reach.min()))
        # Past the first change of sign, the weights that cross are held at zero.
        for t in (*(t for t in (1.0, 0.3, 0.05) if t > first), first):
            target = np.where(reach <= t, 0.0, y + t * step)
            fall, change = fall_to(target)
            if fall > 0:
                y, gradient, gained = target, gradient + change, gained + fall
                break
        total += gained
        if gained <= accuracy * total and (first == 1 or gained <= 1e-9 * total or not gained > 0):
            return y, total, True
    return y, total, False
