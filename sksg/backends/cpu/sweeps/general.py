"""The kernels that take many small steps in one call: one for single rows, one for mini-batches."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba import uint64

from sksg.backends.base.data import Data
from sksg.backends.cpu.rows.access import Row, column, load
from sksg.backends.cpu.rows.intrinsics import get, per_output, present, put
from sksg.backends.cpu.rows.model import add_to_intercepts, first_intercept, or_one
from sksg.backends.cpu.rows.weights import add_row, for_each_weight, n_outputs
from sksg.backends.cpu.sweeps.lengths import choose_length, note_step
from sksg.backends.cpu.sweeps.stepping import (
    Clock,
    Rule,
    State,
    StepContext,
    close_step,
    look_ahead,
    open_step,
    settle,
    step_intercepts,
    step_weight,
    visit,
)
from sksg.compiling.inlining import inlined
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array


class Batches(NamedTuple):
    """The steps of a sweep."""

    order: Array
    batch_size: int
    importances: Array
    """One per row, or empty."""
    sizes: Array
    """One per step, or one for all."""


class Scratch(NamedTuple):
    row: Row | None
    slopes: Array
    other: Array


class Batch(NamedTuple):
    """Where a mini-batch is summed. `gradient` and `shares` are zero between steps."""

    gradient: Array
    fresh: Array | None
    """The slopes that go into the table once the step is taken."""
    touched: Array | None
    """The batch's features. None where every step updates every weight."""
    shares: Array | None


# The steps taken so far, the sum of their rows' losses, whether the sweep is over, and the clock.
SweepState = tuple[int, float, bool, tuple[Any, ...]]


@inlined
def _size(batches: Batches, s: int) -> float:
    return batches.sizes[uint64(s if len(batches.sizes) > 1 else 0)]


@inlined
def _step_entry(j: int, feature: int, gradient: float, step: StepContext) -> float:
    state = step.state
    share = (
        step.importance * get(state.inverse_frequency, feature, 0.0)
        if present(state.inverse_frequency)
        else 1.0
    )
    moved = step_weight(j, step.importance * gradient, share, step)
    if present(state.table):
        put(state.mean, j, get(state.mean, j, 0.0) + gradient * (1 / step.rule.n_rows))
    return moved


@inlined
def _step_row(data: Data, row: Row, i: int, slopes: Array, fresh: Array, step: StepContext) -> float:
    state, outputs = step.state, n_outputs(data.shape)
    moved = for_each_weight(row, data.shape, slopes, _step_entry, step)
    for k in range(outputs):
        put(state.table, i * outputs + k, fresh[k])
        fresh[k] = data.bias * slopes[k]
        slopes[k] = step.importance * fresh[k]
    moved += step_intercepts(data, slopes, 0, step)
    if present(state.table):
        for k in range(outputs):
            j = first_intercept(data.shape) + k
            put(state.mean, j, get(state.mean, j, 0.0) + fresh[k] * (1 / step.rule.n_rows))
    return moved


@cache
def row_sweep(formula: Callable[..., Any]) -> Kernel:
    """Return the kernel that takes steps `start` to `end` of a route, one row each."""

    def sweep_rows(
        data: Data,
        state: State,
        rule: Rule,
        batches: Batches,
        scratch: Scratch,
        now: Any,
        start: int,
        end: int,
    ) -> SweepState:
        slopes = per_output(scratch.slopes, data.shape.outputs)
        other = per_output(scratch.other, data.shape.outputs)
        clock, loss, spent, s = Clock(*now), 0.0, False, start
        while s < end and not spent:
            look_ahead(data, state, batches.importances, batches.order, s)
            i = int(batches.order[uint64(s)])
            row = load(data.rows, i, scratch.row)
            loss += visit(data, state, row, i, clock.scale, slopes, other) * or_one(batches.importances, i)
            size = _size(batches, s)
            clock = open_step(data, state, rule, clock, size)
            step = StepContext(formula, state, rule, clock, size, or_one(batches.importances, i))
            moved = _step_row(data, row, i, slopes, other, step)
            clock, spent = close_step(rule, clock, size, moved)
            s += 1
        over = spent or s == len(batches.order)
        if over:
            settle(data, StepContext(formula, state, rule, clock, _size(batches, s - 1), 1.0), s)
        return s, loss, over, clock[:]

    return Kernel(sweep_rows, formula)


@inlined
def _note_features(row: Row, share: float, touched: Any, shares: Any, count: int) -> int:
    """Add the row's features to the `count` that the batch has touched, and return the new count."""
    if touched is not None:
        for p in range(row.size):
            feature = uint64(column(row, p))
            touched[uint64(count)] = feature
            count += shares[feature] == 0
            shares[feature] += share
    return count


@inlined
def _step_batch(data: Data, batch: Batch, n_touched: int, step: StepContext) -> float:
    gradient, outputs, inverse_frequency = batch.gradient, n_outputs(data.shape), step.state.inverse_frequency
    moved = step_intercepts(data, gradient, first_intercept(data.shape), step)
    for j in range(first_intercept(data.shape), len(gradient)):
        gradient[uint64(j)] = 0.0
    if present(batch.touched):
        for q in range(n_touched):
            feature = get(batch.touched, q, 0)
            share = (
                get(batch.shares, feature, 0.0) * get(inverse_frequency, feature, 0.0)
                if present(inverse_frequency)
                else 1.0
            )
            put(batch.shares, feature, 0.0)
            for k in range(outputs):
                j = feature * outputs + k
                moved += step_weight(j, get(gradient, j, 0.0), share, step)
                put(gradient, j, 0.0)
    else:
        for j in range(first_intercept(data.shape)):
            moved += step_weight(j, gradient[j], 1.0, step)
            gradient[j] = 0.0
    return moved


@inlined
def _enter_in_table(
    table: Any, mean: Any, data: Data, rule: Rule, rows: Array, fresh: Any, scratch: Scratch
) -> None:
    """Row by row, so that a row drawn twice changes the mean once."""
    if table is not None:
        outputs, change = n_outputs(data.shape), scratch.slopes
        for r in range(len(rows)):
            i = int(rows[r])
            for k in range(outputs):
                slope = get(fresh, r * outputs + k, 0.0)
                change[k] = (slope - get(table, i * outputs + k, 0.0)) / rule.n_rows
                put(table, i * outputs + k, slope)
            add_row(load(data.rows, i, scratch.row), data.shape, change, mean)
            add_to_intercepts(data, change, mean)


@cache
def batch_sweep(formula: Callable[..., Any], length: Callable[..., Any] | None) -> Kernel:
    """Return the kernel that takes steps `start` to `end` of a route, one mini-batch each."""

    def sweep_batches(
        data: Data, state: State, rule: Rule, batches: Batches, space: Any, now: Any, start: int, end: int
    ) -> SweepState:
        scratch, batch, length_state = space
        slopes, outputs = scratch.slopes, n_outputs(data.shape)
        clock, loss, spent, s = Clock(*now), 0.0, False, start
        while s < end and not spent:
            first = s * batches.batch_size
            rows = batches.order[first : first + batches.batch_size]
            n_touched, batch_loss = 0, 0.0
            for r in range(len(rows)):
                look_ahead(data, state, batches.importances, batches.order, first + r)
                i = int(rows[r])
                row = load(data.rows, i, scratch.row)
                share = or_one(batches.importances, i) / len(rows)
                batch_loss += share * visit(data, state, row, i, clock.scale, slopes, scratch.other)
                for k in range(outputs):
                    put(batch.fresh, r * outputs + k, scratch.other[k])
                    slopes[k] *= share
                add_row(row, data.shape, slopes, batch.gradient)
                add_to_intercepts(data, slopes, batch.gradient)
                n_touched = _note_features(row, share, batch.touched, batch.shares, n_touched)
            loss += batch_loss * len(rows)
            context = (
                data,
                state.x,
                clock.scale,
                rule.l2,
                rows,
                batches.importances,
                scratch,
                batch,
                n_touched,
            )
            size = choose_length(length_state, length, _size(batches, s), batch_loss, context)
            clock = open_step(data, state, rule, clock, size)
            moved = _step_batch(data, batch, n_touched, StepContext(formula, state, rule, clock, size, 1.0))
            note_step(length_state, size, clock.scale, context)
            _enter_in_table(state.table, state.mean, data, rule, rows, batch.fresh, scratch)
            clock, spent = close_step(rule, clock, size, moved)
            s += 1
        over = spent or s * batches.batch_size >= len(batches.order)
        if over:
            settle(data, StepContext(formula, state, rule, clock, _size(batches, s - 1), 1.0), s)
        return s, loss, over, clock[:]

    return Kernel(sweep_batches, formula, length)
