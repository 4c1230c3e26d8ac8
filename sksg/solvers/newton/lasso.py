"""Minimise a quadratic plus an L1 penalty.

Coordinate descent finds the support, and a Newton step on the support, where the penalty is linear,
does what coordinate descent is slow at on correlated columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sksg.compiling.jit import Kernel
from sksg.core.algebra import TINY, Inverse
from sksg.core.curvature import Quadratic
from sksg.core.problem import Array
from sksg.formulas.penalties import soft_threshold

_SHORTER, _PAST_FIRST = (
    0.3,
    10,
)  # Trial lengths: of the whole step, and of the way to the first change of sign.
_FEW_SOLVES, _EVERY = 3, 4  # After the first few solves, only every fourth makes those trials.


class MatrixQuadratic:
    """A `Quadratic` that is held as a matrix."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.diagonal = matrix, matrix.diagonal() + TINY

    def product(self, vector: Array, among: Array | None = None) -> Array:
        return (self.matrix if among is None else self.part(among)) @ vector

    def part(self, among: Array) -> Array:
        return self.matrix.take(among, axis=0).take(among, axis=1)

    def solve(self, support: Array, slope: Array) -> Array:
        return -Inverse(self.part(support))(slope)

    def as_matrix(self) -> Array:
        return self.matrix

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


class Effort(NamedTuple):
    accuracy: float
    """A round that adds less than this share of the decrease is the last."""
    negligible: float
    """So is one that adds less than this."""
    rounds: int
    sweeps: int
    """Of coordinate descent, per round."""
    solves: int
    """Newton steps per round. Each but the last takes weights out of the support."""


def minimise(
    quadratic: Quadratic,
    solve: Callable[[Array, Array], Array],
    start: Array,
    gradient: Array,
    l1: Array,
    effort: Effort,
) -> tuple[Array, float, bool]:
    """Return the minimiser, the model's decrease there, and whether the search came to its end.

    `solve(support, slope)` returns the Newton step on the coordinates numbered in `support`.
    """
    y, gradient, total, free = start.copy(), gradient.copy(), 0.0, l1 == 0

    def move_to(target: Array) -> bool:
        nonlocal y, gradient, total
        change = quadratic.product(target - y)
        decrease = float((y - target) @ (gradient + change / 2) + l1 @ (np.abs(y) - np.abs(target)))
        if decrease > 0:
            y, gradient, total = target, gradient + change, total + decrease
        return decrease > 0

    for _ in range(effort.rounds):
        before, target, first = total, y.copy(), 1.0
        quadratic.descend(target, gradient, l1, effort.sweeps)
        move_to(target)
        for k in range(effort.solves):
            support, step = np.flatnonzero((y != 0) | free), np.zeros_like(y)
            step[support] = solve(support, (gradient + l1 * np.sign(y))[support])
            reach = np.where((step * y < 0) & ~free, -y / step, np.inf)
            first = min(1.0, float(reach.min()))
            # Past the first change of sign, the weights that cross are held at zero.
            bold = (1.0, _SHORTER, _PAST_FIRST * first) if k < _FEW_SOLVES or k % _EVERY == 0 else ()
            lengths = (*(t for t in bold if first < t <= 1), first)
            if not any(move_to(np.where(reach <= t, 0.0, y + t * step)) for t in lengths) or first == 1:
                break
        if (
            total - before
            <= (effort.accuracy * total if first == 1 or effort.solves < _FEW_SOLVES else 0)
            + effort.negligible
        ):
            return y, total, True
    return y, total, False
