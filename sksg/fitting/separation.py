"""Tell when an unpenalised objective has no minimum, because it falls for ever in some direction.

For the logistic loss, that is when a hyperplane separates the classes, or some rows of one class from all
the others (complete and quasi-complete separation; Albert and Anderson, 1984).
"""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
from scipy import linalg

from sksg.core.problem import Array, Problem, SecondOrder
from sksg.solvers.newton.reuse import MAX_MATRIX

_FAR = 10  # Times the way that the fit has gone in a direction.
_PLAIN_RISE = 100  # Allowances. A direction that matters less may be that of collinear columns.
# Shares of the largest relative curvature. Where other classes barely overlap, only the lower ones tell.
_FLAT = (1e-2, 1e-4, 1e-6)
_JITTER = 1e-9  # Makes the Hessian of collinear columns definite.


def has_no_minimum(problem: Problem, x: Array, allowance: Callable[[float], float]) -> bool:
    """Return whether a part of `x` lowers the objective, and far more of it raises it by no `allowance`."""
    if problem.penalty or not problem.loss.has_asymptote:
        return False
    allowed = allowance(value := problem.value(x))
    return any(
        problem.value(x + _FAR * part) <= value + allowed
        and problem.value(x - part) > value + _PLAIN_RISE * allowed
        for part in _candidates(problem, x)
    )


def _candidates(problem: Problem, x: Array) -> Iterator[Array]:
    """Yield `x`, and its part in the directions that have lost their curvature since the all-zero model."""
    yield x
    if problem.n_parameters**2 > MAX_MATRIX:
        return
    curvature, hessians = cast(SecondOrder, problem).curvature(), []
    for point in (x, problem.zeros()):
        curvature.measure(curvature.at(point), 0.0)
        hessians.append(curvature.without_constants(curvature.matrix()))
    unit = np.sqrt(hessians[1].diagonal()) + 1e-100
    here, at_zero = (hessian / unit / unit[:, None] for hessian in hessians)
    # The jitter also goes in `here`, or what no row can see would count as flat.
    jitter = _JITTER * np.eye(len(unit))
    try:
        ratios, directions = linalg.eigh(here + jitter, at_zero + jitter)
    except linalg.LinAlgError, ValueError:  # A Hessian from a sample of rows need not be definite.
        return
    coordinates = directions.T @ (at_zero @ (unit * curvature.shifted(x).ravel()))
    for count in {int(ratios.searchsorted(share * ratios[-1])) for share in _FLAT} - {0}:
        yield curvature.unshifted(directions[:, :count] @ coordinates[:count] / unit)
