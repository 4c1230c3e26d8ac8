"""Take the early steps, which need little precision, on growing samples of the rows."""

import math

from sksg.core.curvature import Detail, Evaluation
from sksg.core.problem import Array, Problem
from sksg.core.sampler import Sampler
from sksg.solvers.newton.steps import NewtonSteps

_GROWTH = 4  # All the samples together then cost a third of the whole.
_MOST_SAMPLES = _MOST_STEPS = 10
_LEAST_ROWS = 1500  # On fewer, a step costs more in Python than in passes.
_ROWS_PER_PARAMETER = 12  # On fewer, a sample may be separable though the whole is not.
_BLOCK_TOLERANCE = 1e-6


def from_zero(steps: NewtonSteps) -> Evaluation:
    """Return a start for a fit that has none. One exact step needs no better start than zero."""
    problem, curvature = steps.problem, steps.curvature
    one_step = (
        problem.loss.quadratic and steps.hessian.choose_detail() is Detail.MATRIX and curvature.is_exact()
    )
    return curvature.at(problem.zeros()) if one_step else _from_samples(steps)


def _from_samples(steps: NewtonSteps) -> Evaluation:
    """Return a start on all rows: the samples' model, unless zero is better."""
    problem, curvature, hessian = steps.problem, steps.curvature, steps.hessian
    pooled = curvature.pooled(_fit_block)
    x = _fit_samples(steps) if pooled is None else pooled
    here, steps.last_decrease = curvature.at(x), math.inf
    hessian.n_rows, hessian.fresh, hessian.due = (
        problem.n_rows,
        False,
        not hessian.matrix or hessian.is_cheap(),
    )
    if not x.any() or steps.value(here) < problem.baseline():
        return here
    hessian.due = True
    return curvature.at(problem.zeros())


def _fit_block(block: Problem) -> Array:
    return _fit_samples(NewtonSteps(block, lambda value: _BLOCK_TOLERANCE * value, {}))


def _fit_samples(steps: NewtonSteps) -> Array:
    curvature, n, x, sampler = steps.curvature, steps.problem.n_rows, steps.problem.zeros(), Sampler(0)
    least = max(_LEAST_ROWS, _ROWS_PER_PARAMETER * len(x))
    for size in (n // _GROWTH**k for k in range(_MOST_SAMPLES, 0, -1) if n // _GROWTH**k >= least):
        if (rows := curvature.sample(n, size, sampler)) is None:
            continue
        curvature.use(rows)
        here, steps.hessian.n_rows, steps.hessian.due = curvature.at(x), size, True
        for _ in range(_MOST_STEPS):
            proposal = steps.propose(here)
            # A sample's optimum is off by about parameters / (2 rows) of the objective in any case.
            within_noise = 2 * proposal.decrease < steps.value(here) * len(x) / size
            if within_noise or not (found := steps.advance(here, proposal)):
                break
            here = found[1]
        x = here.x
    curvature.use(None)
    return x
