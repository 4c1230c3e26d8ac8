"""Measure a mini-batch for a `Length` rule, at the cost of the batch's non-zeros.

With `G` the batch's loss gradient, the full gradient is `G + l2 w`. Its norm, and the objective
along it, follow from three sums over the weights that the batch touches, and from `|w|^2`, which
is kept up to date from step to step.
"""

from typing import Any, NamedTuple

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.access import load
from sksg.backends.cpu.rows.intrinsics import get, present, sum_contiguous
from sksg.backends.cpu.rows.model import first_intercept, loss_and_slopes, or_one, score
from sksg.backends.cpu.rows.weights import n_outputs
from sksg.compiling.inlining import inlined
from sksg.core.problem import Array

# The places in `LengthState.tally`.
SQUARED_WEIGHTS, UNTOUCHED, LAST_LENGTH, SUM_OF_NORMS, TRIAL_ROWS = range(5)


class LengthState(NamedTuple):
    constants: tuple[float, ...]
    tally: Array
    line: Array | None
    """For a rule that tries steps: per row, its scores and their fall per unit of step."""


@inlined
def _products(j: int, shared: tuple[Array, Array]) -> tuple[float, float, float]:
    g, w = get(shared[0], j, 0.0), get(shared[1], j, 0.0)
    return g * g, g * w, w * w


@inlined
def _touched_sums(data: Data, batch: Any, n_touched: int, x: Array) -> tuple[float, float, float]:
    if not present(batch.touched):
        return sum_contiguous(first_intercept(data.shape), _products, (batch.gradient, x))
    gg, gw, ww, outputs = 0.0, 0.0, 0.0, n_outputs(data.shape)
    for q in range(n_touched):
        for k in range(outputs):
            terms = _products(get(batch.touched, q, 0) * outputs + k, (batch.gradient, x))
            gg, gw, ww = gg + terms[0], gw + terms[1], ww + terms[2]
    return gg, gw, ww


@inlined
def choose_length(length_state: Any, formula: Any, offered: float, loss: float, context: Any) -> float:
    """Return the step for a batch of this mean loss, whose gradient is in `batch.gradient`."""
    if length_state is None:
        return offered
    data, x, scale, l2, _, _, _, batch, n_touched = context
    gg, gw, ww = _touched_sums(data, batch, n_touched, x)
    tally = length_state.tally
    squared_weights = tally[SQUARED_WEIGHTS] if present(batch.touched) else scale * scale * ww
    tally[UNTOUCHED] = max(squared_weights - scale * scale * ww, 0.0)
    overlap = scale * gw + l2 * squared_weights
    squared_weight_part = max(gg + l2 * (scale * gw + overlap), 0.0)
    squared_norm = squared_weight_part
    for j in range(first_intercept(data.shape), len(x)):
        squared_norm += batch.gradient[j] ** 2
    tally[SUM_OF_NORMS] += squared_norm**0.5

    value = loss + l2 / 2 * squared_weights
    size, done = formula(tally[LAST_LENGTH], offered, value, squared_norm, value, 0, length_state.constants)
    _trace_line(length_state.line, context)
    n_trials = 0
    while present(length_state.line) and not done:
        n_trials += 1
        penalty = l2 / 2 * (squared_weights - size * (2 * overlap - size * squared_weight_part))
        tried = _loss_on_line(length_state.line, size, context) + penalty
        size, done = formula(size, offered, value, squared_norm, tried, n_trials, length_state.constants)
    tally[TRIAL_ROWS] += n_trials * len(context[4])
    tally[LAST_LENGTH] = size if size > 0 else tally[LAST_LENGTH]
    return size


@inlined
def note_step(length_state: Any, size: float, scale: float, context: Any) -> None:
    """Bring `|w|^2` up to date after a sparse step, which left the weights at this `scale`."""
    data, x, _, l2, _, _, _, batch, n_touched = context
    if length_state is not None and present(batch.touched):
        touched = scale * scale * _touched_sums(data, batch, n_touched, x)[2]
        length_state.tally[SQUARED_WEIGHTS] = (1 - size * l2) ** 2 * length_state.tally[UNTOUCHED] + touched


@inlined
def _trace_line(line: Any, context: Any) -> None:
    if line is not None:
        data, x, scale, l2, rows, _, scratch, batch, _ = context
        for r in range(len(rows)):
            row = load(data.rows, int(rows[r]), scratch.row)
            score(row, data.shape, x, scale, line[r, 0])
            score(row, data.shape, batch.gradient, 1.0, line[r, 1])
            for k in range(n_outputs(data.shape)):
                line[r, 1, k] += l2 * (line[r, 0, k] - x[first_intercept(data.shape) + k])


@inlined
def _loss_on_line(line: Any, size: float, context: Any) -> float:
    loss = 0.0
    if line is not None:
        data, _, _, _, rows, importances, scratch, _, _ = context
        for r in range(len(rows)):
            for k in range(n_outputs(data.shape)):
                scratch.slopes[k] = line[r, 0, k] - size * line[r, 1, k]
            i = int(rows[r])
            loss += loss_and_slopes(data, i, scratch.slopes) * or_one(importances, i) / len(rows)
    return loss
