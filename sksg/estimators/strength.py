"""What `alpha="auto"` stands for in one call."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sksg.backends import exact_ridge, held_out_estimate
from sksg.core.aggregation import observation_weight
from sksg.core.problem import Array, Problem
from sksg.core.scaling import Scaler
from sksg.estimators.parameters import AUTOMATIC_WIDTH, Method
from sksg.estimators.plan import Plan
from sksg.estimators.progress import Progress, alpha_key
from sksg.estimators.resuming import resumed
from sksg.estimators.sample import Sample
from sksg.estimators.splits import Split
from sksg.fitting.strength.choosing import Choice, Chooser
from sksg.fitting.strength.cross_validation import cross_validated
from sksg.fitting.strength.path import ClosedFormPath, Path, RefittedPath, SmoothedDualPath
from sksg.fitting.strength.search import alpha_at, level_of
from sksg.formulas.strength import closed_form
from sksg.solvers.base import Epoch
from sksg.solvers.newton.reuse import MAX_MATRIX

_STRONGEST = 10  # Times the features' total variance, which bounds the curvature: the model is then flat.
_FIRST_TRIAL = 6  # Times the closed form. A stronger penalty is quicker to fit.
_ROWS_FOR_SPLITS = 1000  # Cross-validation starts as for this many, so that weights act as repeated rows do.
_DOMINANT_SHARE, _FAR = 0.25, 5  # Of a column's variance, and in its scales.
_MOST_ROUGH_EPOCHS = 200  # Bounds the cost of a trial at a weak penalty, where dual ascent is slow.


class Strength(NamedTuple):
    alpha: float
    table: dict[str, Array] | None = None
    """`path_`, after a search."""
    path: Path | None = None


def set_strength(sample: Sample) -> Strength:
    """Give the sample's problem its penalty."""
    plan, method = sample.plan, sample.plan.method
    if method.alpha is not None:
        return Strength(method.alpha)
    earlier = plan.earlier
    inherited = (
        inherited_alpha(earlier, method)
        if plan.streaming
        else kept_alpha(earlier, method, plan.parameters.cv)
    )
    if inherited and plan.stream:
        then = _closed_form(plan, plan.stream.scaler, plan.stream.n_rows)
        strength = Strength(_closed_form(plan, sample.scaler, sample.n_rows) * (inherited / then))
    elif inherited:
        strength = Strength(inherited)
    elif method.searches_alpha(plan.parameters) and not plan.streaming:
        with np.errstate(all="ignore"):
            strength = _searched(sample)
    else:
        strength = Strength(_closed_form(plan, sample.scaler, sample.n_rows))
    sample.problem.set_penalty(method.penalty.times(strength.alpha))
    return strength


def inherited_alpha(earlier: Progress | None, method: Method) -> float | None:
    """Return an earlier call's `alpha_`, if that was in standard units and of this loss and penalty."""
    if not (earlier and earlier.scaler.feature_moments):
        return None
    return earlier.alpha if earlier.alpha_key == alpha_key(method.loss.name, method.penalty) else None


def kept_alpha(earlier: Progress | None, method: Method, cv: Any) -> float | None:
    """Return what a warm `fit` keeps: an automatic `alpha_`, and under `cv` a cross-validated one."""
    suits = (
        earlier
        and method.alpha is None
        and earlier.alpha_source in (("auto", "cv") if cv is None else ("cv",))
    )
    return inherited_alpha(earlier, method) if suits else None


def slope_size(method: Method) -> float:
    """Return the factor on the closed form for a loss whose slopes are small, as Huber's are."""
    loss, parameter = method.loss, method.loss_parameter
    if not loss.robust:
        return 1.0
    parameter = AUTOMATIC_WIDTH if loss.parameter == "epsilon" or parameter is None else parameter
    above, below = (abs(float(loss.function(z, 0.0, parameter)[1])) for z in (1.0, -1.0))
    return (above * below) ** 0.5


def _closed_form(plan: Plan, scaler: Scaler, n_rows: int) -> float:
    unit, n_scores = plan.method.penalty, 1 if plan.regression else plan.n_outputs
    return closed_form(*scaler.spread(), n_rows, n_scores, unit.l1, unit.l2) * slope_size(plan.method)


def _searched(sample: Sample) -> Strength:
    plan, scaler = sample.plan, sample.scaler
    assert scaler.feature_moments and scaler.features
    strongest = level_of(_STRONGEST * max(scaler.spread()[0], 1))
    n_rows = _ROWS_FOR_SPLITS if plan.splits else sample.n_rows
    first = level_of(_FIRST_TRIAL * _closed_form(plan, scaler, n_rows))
    weight = observation_weight(sample.dataset, plan.backend.device.take_rows, scaler.features.factor)
    given = sample.problem, scaler.feature_moments.nonzero, weight
    uneven = plan.regression and _has_dominant_row(scaler, sample.n_rows)
    ridge = None if plan.splits else exact_ridge(*given, uneven)
    path = ClosedFormPath(sample.problem, plan.method.penalty, ridge.optimum) if ridge else _path(sample)
    chooser = Chooser(path, (first, strongest), weight, lambda: ridge or held_out_estimate(*given), uneven)
    if plan.splits:
        folds = [partial(_fold, sample, split) for split in plan.splits]
        choice = cross_validated(folds, path, first, strongest, chooser.far_minimum)
    else:
        choice = chooser.choose()
    return Strength(alpha_at(choice.level), _table(choice), path)


def _has_dominant_row(scaler: Scaler, n_rows: int) -> bool:
    """Return whether a row may be so far out that a prediction for its like decides the squared error."""
    assert scaler.feature_moments and scaler.features
    farthest = (scaler.feature_moments.peak - np.abs(scaler.feature_moments.mean)) * scaler.features.factor
    return bool(farthest.max() ** 2 > max(_DOMINANT_SHARE * n_rows, _FAR**2))


def _path(sample: Sample) -> Path:
    """Dual ascent cannot start from a model."""
    method, problem = sample.plan.method, sample.problem
    if method.solver.row_by_row and problem.loss.smooth:
        return RefittedPath(problem, method.penalty, partial(_rough_fit, sample))
    dual = method.solver.row_by_row and problem.n_parameters**2 > MAX_MATRIX
    return (SmoothedDualPath if dual else Path)(problem, method.penalty)


def _rough_fit(sample: Sample, tol: float) -> Array:
    plan = replace(sample.plan, earlier=None, start=None, seed=0)  # So that the choice is repeatable.
    run = resumed(plan, sample)
    run.tol, run.average = tol, None
    for epoch in islice(plan.method.solver.epochs(sample.problem, run), _MOST_ROUGH_EPOCHS):
        if isinstance(epoch, Epoch) and epoch.gap is not None and epoch.gap <= run.allowance(epoch.objective):
            break
    return run.x


def _fold(sample: Sample, split: Split) -> tuple[Problem, Problem, float]:
    training, held_out = split.datasets(sample.dataset, not sample.plan.regression)
    return sample.problem_of(training), sample.problem_of(held_out), held_out.weight


def _table(choice: Choice) -> dict[str, Array]:
    levels = sorted(choice.trials, reverse=True)
    losses, counts = zip(*(choice.trials[level] for level in levels), strict=True)
    return {
        "alpha": np.array(list(map(alpha_at, levels))),
        "loss": np.array(losses),
        "n_nonzero": np.array(counts),
    }
