"""The parts of a step that the single-row and the mini-batch sweep share.

Three tricks keep a sparse step at the cost of its non-zeros:

- An update that "decays" stores the weights divided by `scale`, so L2 is one multiplication.
- An update that "rests" multiplies a feature's dense terms (penalty, mean gradient) by its
  `inverse_frequency`, the inverse of the share of rows that have it. That keeps their expectation.
- The sum of the iterates is `clock * x + total`, where `clock` sums `scale` over the steps. So
  `total` changes only where `x` does.
"""

from typing import Any, NamedTuple

from numba import uint64

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.access import Row
from sksg.backends.cpu.rows.intrinsics import get, prefetch, present, put
from sksg.backends.cpu.rows.model import first_intercept, loss_and_slopes, prefetch_ahead, score
from sksg.backends.cpu.rows.weights import n_outputs
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array

# Below this `scale`, the sum of the iterates would lose too many digits to cancellation.
_SMALLEST_SCALE = 1e-4


class State(NamedTuple):
    """The arrays that a sweep reads and changes. Those that it does not use are None."""

    x: Array
    a: Array | None
    b: Array | None
    mean: Array | None
    """The estimate's mean gradient."""
    reference: Array | None
    """The point whose slopes are subtracted: SVRG's anchor or SARAH's previous iterate."""
    previous: Array | None
    """`reference` again, if it follows `x`."""
    table: Array | None
    total: Array | None
    inverse_frequency: Array | None


class Rule(NamedTuple):
    """The numbers that stay fixed during a sweep."""

    l1: float
    l2: float
    n_rows: int
    constants: tuple[float, ...] = ()
    decay: float | None = None
    """The L2 strength that goes into `scale` instead of the gradient."""
    first_averaged: int = 0
    shrinkage: float = -1.0
    """Stop once a squared move is this many times the first. Negative for never."""


class Clock(NamedTuple):
    """The numbers that each step advances."""

    t: int
    travel: float
    scale: float
    inverse_scale: float
    scale_sum: float
    """`scale`, summed over the averaged steps."""
    stop_below: float


class StepContext(NamedTuple):
    """All that `step_weight` needs besides the weight's place."""

    formula: Any
    state: State
    rule: Rule
    clock: Clock
    size: float
    importance: float


@inlined
def visit(data: Data, state: State, row: Row, i: int, scale: float, slopes: Array, other: Array) -> float:
    """Return row `i`'s loss, and set `slopes` to its slopes less the estimate's."""
    outputs = n_outputs(data.shape)
    score(row, data.shape, state.x, scale, slopes)
    loss = loss_and_slopes(data, i, slopes)
    _subtract_slopes_at(state.reference, data, row, i, slopes, other)
    if present(state.table):
        for k in range(outputs):
            other[k] = slopes[k]
            slopes[k] -= get(state.table, i * outputs + k, 0.0)
    return loss


@inlined
def _subtract_slopes_at(x: Array | None, data: Data, row: Row, i: int, slopes: Array, other: Array) -> None:
    if x is not None:
        score(row, data.shape, x, 1.0, other)
        loss_and_slopes(data, i, other)
        for k in range(n_outputs(data.shape)):
            slopes[k] -= other[k]


@inlined
def look_ahead(data: Data, state: State, importances: Array, order: Array, now: int) -> None:
    i = prefetch_ahead(data, order, now)
    prefetch(state.table, i * n_outputs(data.shape))
    if len(importances):
        prefetch(importances, i)


@inlined
def open_step(data: Data, state: State, rule: Rule, clock: Clock, size: float) -> Clock:
    """Advance the clock to a step of this size, which applies its L2 decay."""
    scale, scale_sum = _decayed(clock.scale, size, rule.decay), clock.scale_sum
    if present(rule.decay) and not _SMALLEST_SCALE < abs(scale) < 1 / _SMALLEST_SCALE:
        fold(data, state, scale, scale_sum)
        scale, scale_sum = 1.0, 0.0
    return Clock(clock.t + 1, clock.travel + size, scale, 1 / scale, scale_sum, clock.stop_below)


@inlined
def _decayed(scale: float, size: float, decay: float | None) -> float:
    if decay is None:
        return 1.0
    return scale * (1 - size * decay)


@inlined
def fold(data: Data, state: State, scale: float, scale_sum: float) -> None:
    """Multiply the scale and its sum into the arrays, so that they can restart from 1 and 0."""
    for j in range(first_intercept(data.shape)):
        put(state.total, j, get(state.total, j, 0.0) + scale_sum * state.x[j])
        state.x[j] *= scale


@inlined
def close_step(rule: Rule, clock: Clock, size: float, moved: float) -> tuple[Clock, bool]:
    """Count the new iterate in the average. Also return whether a recursive estimate is spent."""
    scale_sum = clock.scale_sum + (clock.scale if clock.t >= rule.first_averaged else 0.0)
    stop_below = clock.stop_below if clock.stop_below >= 0 else rule.shrinkage * moved / (size * size)
    spent = rule.shrinkage >= 0 and moved / (size * size) <= stop_below
    return Clock(clock.t, clock.travel, clock.scale, clock.inverse_scale, scale_sum, stop_below), spent


@inlined
def _step(j: int, gradient: float, share: float, step: StepContext, penalised: bool) -> float:
    """Update parameter `j`, taking `share` of the dense terms. Return its squared move."""
    state, rule, clock = step.state, step.rule, step.clock
    scaled = penalised and present(rule.decay)
    stored = get(state.x, j, 0.0)
    w = stored * clock.scale if scaled else stored
    if present(state.previous):
        gradient += get(state.mean, j, 0.0)
        put(state.mean, j, gradient)
        put(state.previous, j, w)
    elif present(state.mean):
        gradient += share * get(state.mean, j, 0.0)
    if penalised and not scaled:
        gradient += share * rule.l2 * w
    l1 = share * rule.l1 if penalised else 0.0
    a, b = get(state.a, j, 0.0), get(state.b, j, 0.0)
    new, a, b = step.formula(w, gradient, a, b, step.size, l1, clock.t, clock.travel, rule.constants)
    put(state.a, j, a)
    put(state.b, j, b)
    new_stored = new * clock.inverse_scale if scaled else new
    put(state.x, j, new_stored)
    count = clock.scale_sum if penalised else max(clock.t - rule.first_averaged, 0)
    put(state.total, j, get(state.total, j, 0.0) - count * (new_stored - stored))
    return (new - w) * (new - w) if present(state.previous) else 0.0


@inlined
def step_weight(j: int, gradient: float, share: float, step: StepContext) -> float:
    if present(step.state.inverse_frequency) and present(step.state.mean):
        # A larger share would push a rare weight past zero. The optimum stays a fixed point.
        share = min(share, 1 / (step.size * step.rule.l2))
    return _step(j, gradient, share, step, True)


@inlined
def step_intercepts(data: Data, gradients: Array, offset: int, step: StepContext) -> float:
    moved = 0.0
    for k in range(n_outputs(data.shape)):
        moved += _step(first_intercept(data.shape) + k, gradients[uint64(offset + k)], 1.0, step, False)
    return moved


@inlined
def settle(data: Data, step: StepContext, n_steps: int) -> None:
    """End a sweep: pay the penalties that sparse steps put off, and fold the scale into the arrays."""
    state, clock, outputs = step.state, step.clock, n_outputs(data.shape)
    if present(step.rule.decay) and step.rule.l1 > 0:
        standing = StepContext(step.formula, state, step.rule, clock, 0.0, 1.0)
        for j in range(first_intercept(data.shape)):
            step_weight(j, 0.0, 1.0, standing)
    if present(state.inverse_frequency):
        for feature in range(data.shape.features):
            if get(state.inverse_frequency, feature, 0.0) == 0:
                for k in range(outputs):
                    step_weight(feature * outputs + k, 0.0, float(n_steps), step)
    if present(step.rule.decay) or present(state.total):
        fold(data, state, clock.scale, clock.scale_sum)
    count = max(clock.t + 1 - step.rule.first_averaged, 0)
    for j in range(first_intercept(data.shape), len(state.x)):
        put(state.total, j, get(state.total, j, 0.0) + count * state.x[j])
