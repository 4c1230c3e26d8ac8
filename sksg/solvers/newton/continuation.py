"""Reach a hard objective through easier ones: from a stronger L1 penalty, or from rounder kinks."""

import math

import numpy as np

from sksg.core.curvature import Curvature, Evaluation
from sksg.solvers.newton.proposal import Proposal
from sksg.solvers.newton.steps import NewtonSteps

_L1_FALL, _CAUTIOUS_L1_FALL = 4, 1.5  # The second follows a step that was cut to half or less.
_NARROWING = 0.25, 0.6  # The least and most of its width that smoothing keeps at a time.
_MARGIN = 0.8  # Aiming a little too narrow spares a last round.
_NARROWEST = 1e-13  # Of the targets' size: the rounding of the scores.
_SHORT_STEP = 0.1
_DEEP = 0.02  # Of the width. Rows that are spread evenly over the rounded part lie a sixth deep.
_SETTLED_DEEP, _SETTLED_SHALLOW = 0.02, 0.2  # A decrease, over the objective; a step, over the rows' depth.
_DAMPING_AFTER = 0.2  # Rows that leave the rounded part lose their curvature.


def raise_l1(steps: NewtonSteps, here: Evaluation) -> None:
    """For a wide model, start near the strength that keeps all weights at zero, so few enter at once."""
    problem = steps.problem
    if problem.l1 and 2 * problem.n_parameters > problem.n_rows:
        strongest = float(np.abs(here.gradient[: problem.n_penalised]).max())
        steps.set_l1(steps.state.get("l1", strongest / _L1_FALL))


def lower_l1(steps: NewtonSteps, step: float) -> bool:
    """Move the strength towards the problem's own. Return False if it is there."""
    if steps.penalty.l1 == steps.problem.l1:
        return False
    steps.set_l1(steps.penalty.l1 / (_CAUTIOUS_L1_FALL if 0 < step <= 1 / 2 else _L1_FALL))
    steps.state["l1"] = steps.penalty.l1
    return True


def decrease_left(steps: NewtonSteps, step: float, proposal: Proposal) -> float:
    """A short step has claimed little of its decrease, which a rough solve can then overlook."""
    return max(proposal.decrease, steps.last_decrease) if step < _SHORT_STEP else proposal.decrease


def sharpen(steps: NewtonSteps, value: float, gap: float, decrease: float) -> bool:
    """Narrow the smoothing if the `gap` due to it is too large, and well above the next step's `decrease`."""
    curvature, state, enough = steps.curvature, steps.state, steps.allowance(value) / 2
    if gap <= enough or not decrease < gap / 2 or curvature.smoothing < _NARROWEST * curvature.target_size:
        return False
    if not _have_settled(curvature, value, gap, decrease):
        return False
    # The gap goes as the square of the width.
    curvature.smoothing *= min(_NARROWING[1], max(_NARROWING[0], _MARGIN * math.sqrt(enough / gap)))
    state.update(smoothing=curvature.smoothing, damping=max(state["damping"], _DAMPING_AFTER))
    steps.hessian.due, steps.last_decrease = True, math.inf
    return True


def _have_settled(curvature: Curvature, value: float, gap: float, decrease: float) -> bool:
    """Return whether the rows lie where this width puts them. Until then, narrowing only slows the steps.

    It takes longest if they end at the very edge of the rounded part, as on a hard margin.
    """
    total, width = curvature.total(), curvature.smoothing
    # Their depth is `gap / (total * width)`, and the next step moves them by `sqrt(2 * decrease / total)`.
    if gap > _DEEP * total * width**2 and decrease < _SETTLED_DEEP * value:
        return True
    return 2 * decrease * total * width**2 < (_SETTLED_SHALLOW * gap) ** 2
