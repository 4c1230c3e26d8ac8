"""The weights that follow from the rows' tangents, in dual coordinate ascent.

They minimise `l1 |w|_1 + l2 |w|^2 / 2 - pull . w`, where `pull` is minus the tangents' mean gradient.
Where `l2` is too weak to make that a short step, a spring ties them to their last value (Rockafellar's
proximal point method, 1976). Its strength balances how far weights and slopes move (Applegate and
others, 2021).
"""

from typing import NamedTuple

import numpy as np

from sksg.backends.cpu.rows.intrinsics import get, present, put
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.formulas.penalties import soft_threshold

_LAG = 20  # Under L1 alone, the most by which the proven gap may exceed the one that is reported.


class Weights(NamedTuple):
    x: Array
    unshrunk: Array | None
    """Under L1, the weights before their soft-threshold."""
    threshold: float


@inlined
def move_weight(j: int, feature: int, amount: float, weights: Weights) -> float:
    x, unshrunk, threshold = weights
    moved = get(unshrunk, j, get(x, j, 0.0)) + amount
    put(unshrunk, j, moved)
    put(x, j, soft_threshold(moved, threshold) if present(unshrunk) else moved)
    return 0.0


class PrimalWeights:
    """Keeps the first `size` entries of `x`. `strength` is L2's and the spring's, up to `strongest`."""

    def __init__(self, x: Array, penalty: Penalty, strongest: float) -> None:
        l1, l2, size = penalty.l1, penalty.l2, penalty.n_weights
        self._x, self._l1, self.l2, self._strongest = x, l1, l2, strongest
        self._unshrunk = np.zeros(size) if l1 else None
        self._proximal_gradient = np.zeros(size)
        self.strength = self._wanted = l2 or min(strongest / 10, 10 * l1)

    def recentred(self) -> Weights:
        """Move the spring to the weights, and return what a sweep changes."""
        before, self.strength = self.strength, self._wanted
        weights = Weights(self._x, self._unshrunk, self._l1 / self.strength)
        if max(before, self.strength) > self.l2:
            _recentre(weights, self._proximal_gradient, before, self.strength, self.strength - self.l2)
        return weights

    def balance(self, strength: float) -> None:
        """Go halfway to this strength at the next sweep."""
        self._wanted = max(self.l2, min(self._strongest, (self.strength * strength) ** 0.5))

    def bound_and_gap(self, level: float) -> tuple[float, float]:
        """Return the least of penalty plus tangents, which are `level` at zero, and the weights' excess."""
        l1, l2, w = self._l1, self.l2, self._x[: len(self._proximal_gradient)]
        if not l1 and self.strength == l2:
            return level - l2 / 2 * float(w @ w), 0.0
        unshrunk = w if self._unshrunk is None else self._unshrunk
        here, squares, weighted, worst = _violations(
            w, unshrunk, self._proximal_gradient, self.strength, l1, l2
        )
        # Flatter tangents are lower bounds too, and a common factor brings every pull within `l1`.
        depth = abs(level) * worst / (l1 + worst or 1.0)
        if l2:
            depth = min(depth, squares / (2 * l2))
        else:
            # That bound takes twice the passes. By convexity, each pull beyond `l1` can gain only its
            # weight's size at the optimum, which is taken to be at most twice the present one.
            depth = min(depth, max(2 * weighted, (here + depth) / _LAG - here))
        return level - depth, max(here + depth, 0.0)


@Kernel
def _recentre(
    weights: Weights, proximal_gradient: Array, before: float, strength: float, proximal: float
) -> None:
    for j in range(len(proximal_gradient)):
        w = weights.x[j]
        held = get(weights.unshrunk, j, w)
        pull, proximal_gradient[j] = before * held - proximal_gradient[j], proximal * w
        move_weight(j, 0, (pull + proximal * w) * (1 / strength) - held, weights)


@Kernel
def _violations(
    w: Array, unshrunk: Array, proximal_gradient: Array, strength: float, l1: float, l2: float
) -> tuple[float, float, float, float]:
    """Return the minimised function at `w`. Of the pulls beyond `l1`: squares, sum times `|w|`, largest."""
    here, squares, weighted, worst = 0.0, 0.0, 0.0, 0.0
    for j in range(len(w)):
        pull = strength * unshrunk[j] - proximal_gradient[j]
        beyond = max(abs(pull) - l1, 0.0)
        here += l1 * abs(w[j]) + (l2 / 2 * w[j] - pull) * w[j]
        squares = squares + beyond * beyond
        weighted = weighted + beyond * abs(w[j])
        worst = max(worst, beyond)
    return here, squares, weighted, worst
