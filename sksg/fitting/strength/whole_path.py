"""The optima at a whole series of strengths."""

from collections.abc import Callable

import numpy as np

from sksg.core.penalty import Penalty
from sksg.core.problem import Array, Problem
from sksg.fitting.strength.path import Path
from sksg.fitting.strength.search import level_of

_L1_RANGE, _WIDE_L1_RANGE, _L2_RANGE = (1, 1e-3), (1, 1e-2), (1e3, 1e-4)  # Times the largest gradient.
_EMPTYING = 1e100
_MARGIN = 1e-6  # Keeps the first weight at zero, despite the error in that gradient.
_RISE, _MOST_RISES = 1.1, 50


def optima_along(
    problem: Problem, unit: Penalty, alphas: Array | int, optimum: Callable[[float, Array], Array]
) -> tuple[Array, list[Array]]:
    """`optimum(alpha, start)` fits one strength. A number of `alphas` stands for a grid."""
    x, optima = problem.zeros(), []
    if isinstance(alphas, int):
        first, x = _emptying_strength(problem, unit, optimum)
        wide = problem.n_rows * (problem.n_parameters - problem.n_penalised) < problem.n_penalised
        strongest, weakest = (_WIDE_L1_RANGE if wide else _L1_RANGE) if unit.l1 else _L2_RANGE
        alphas = first * np.geomspace(strongest, weakest, alphas)
    for alpha in alphas:
        optima.append(x := optimum(float(alpha), x))
    return alphas, optima


def _emptying_strength(
    problem: Problem, unit: Penalty, optimum: Callable[[float, Array], Array]
) -> tuple[float, Array]:
    """Return the largest gradient of the model that has only intercepts, over L1's share, and that model."""
    path = Path(problem, Penalty(l1=1.0))
    for _ in range(2):  # The second takes the intercepts from rough to exact.
        here = path.solve(level_of(_EMPTYING))
    alpha = (
        float(np.abs(here.gradient[: problem.n_penalised]).max()) * (1 + _MARGIN) / (unit.l1 or 1.0) or 1.0
    )
    # At a kink, that is the gradient of a smoothed loss, which may fall short.
    for _ in range(_MOST_RISES if unit.l1 else 0):
        if not optimum(alpha, here.x)[: problem.n_penalised].any():
            break
        alpha *= _RISE
    return alpha, here.x
