"""The kernels of a linear model's sweep. Step `s` counts from 1.

`raw` and `intercepts` hold two points in the units that kernels read: the iterate, and the reference or
the gradient. `sums` takes a batch's gradient and the change of the table's mean. `shares`, for a sparse
step that moves only its batch's features, takes their shares of the batch, and then the whole batch's.
A step uses half `s % 2` of `intercepts`, `sums` and `shares`, while the other half is made ready.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from sksg.backends.cuda import stepping as at
from sksg.backends.cuda.lanes import add_up, first_item, item_stride, thread, threads
from sksg.backends.cuda.losses import loss_and_slopes, or_one
from sksg.backends.cuda.stepping import count_in_average, is_spent, parameter_step
from sksg.backends.cuda.tiles import add_tile, score_tile
from sksg.core.problem import Array

OUTPUTS, SPARSE, BIAS, N_ROWS, BATCH, TILE, LANES = range(7)  # The places in `form`.
# The lines of `units`. Inverse frequency is negative unless the update "rests".
CENTRE, FACTOR, INVERSE_FREQUENCY = range(3)
STEP, OTHER, FRESH = range(3)  # The slopes: of the step; at the reference, or the table's change; as found.


def read_batch(
    s: int,
    plan: Array,
    step_log: Array,
    form: Array,
    raw: Array,
    intercepts: Array,
    sums: Array,
    shares: Array,
    order: Array,
    slopes: Array,
    table: Array,
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
    code: int,
    targets: Array,
    weights: Array,
    parameters: Array,
    smoothing: float,
    importances: Array,
    visits: Array,
) -> None:
    if is_spent(plan, step_log, s):
        return
    start, tile, block, loss = (s - 1) * int(form[BATCH]), int(form[TILE]), int(jit.blockIdx.x), 0.0
    size, kind = min(int(form[BATCH]), int(order.size) - start), plan[at.ESTIMATE]
    referenced, lanes = kind == at.ANCHORED or kind == at.RECURSIVE, int(form[LANES])
    for line in range(block * tile, size, int(jit.gridDim.x) * tile):
        first, count = start + line, min(tile, size - line)
        for point in range(2 if referenced else 1):
            score_tile(
                values,
                columns,
                starts,
                origin,
                lanes,
                order,
                first,
                count,
                raw[point],
                intercepts[s % 2, point],
                slopes[point],
                line,
            )
        jit.syncthreads()
        for r in range(line + thread(), line + count, threads()):
            i = int(order[start + r])
            share = or_one(importances, i) / size
            for point in range(2 if referenced else 1):
                value = loss_and_slopes(code, targets, weights, parameters, smoothing, i, slopes[point, r])
                loss += share * value if point == STEP else 0.0
            _subtract_estimate(s, kind, form[N_ROWS], share, i, r, slopes, table, visits)
        jit.syncthreads()
        for part in range(sums.shape[1]):
            add_tile(
                values,
                columns,
                starts,
                origin,
                lanes,
                order,
                first,
                count,
                slopes[part],
                line,
                sums[s % 2, part, block % sums.shape[2]],
            )
        if values.ndim == 1 and shares.size > 0:
            _note_features(columns, starts, order, first, count, importances, size, shares[s % 2])
    add_up(step_log[s], at.LOSS, loss)


def _subtract_estimate(
    s: int,
    kind: float,
    n_rows: float,
    share: float,
    i: int,
    r: int,
    slopes: Array,
    table: Array,
    visits: Array,
) -> None:
    entered = 0.0
    if kind == at.TABLE:  # A row that is drawn twice changes the mean once.
        entered = 1 / n_rows if jit.atomic_exch(visits, i, np.int32(s)) != s else 0.0
    for k in range(slopes.shape[2]):
        slope = slopes[STEP, r, k]
        if kind == at.TABLE:
            slopes[FRESH, r, k] = slope
            slope -= table[i, k]
            slopes[OTHER, r, k] = entered * slope
        elif kind != at.PLAIN:
            slope -= slopes[OTHER, r, k]
        slopes[STEP, r, k] = share * slope


def _note_features(
    columns: Array,
    starts: Array,
    order: Array,
    first: int,
    count: int,
    importances: Array,
    size: int,
    shares: Array,
) -> None:
    for r in range(thread() // 32, count, threads() // 32):
        i = int(order[first + r])
        for p in range(starts[i] + thread() % 32, starts[i + 1] + 1, 32):
            feature = int(columns[p]) if p < starts[i + 1] else int(shares.size) - 1
            jit.atomic_add(shares, feature, or_one(importances, i) / size)


def _locate(form: Array, width: int, j: int) -> tuple[int, int]:
    """Return parameter `j`'s feature and output. The intercept's feature is `width`."""
    outputs = int(form[OUTPUTS])
    if outputs == 1:
        return j, 0
    if form[SPARSE] != 0 or j >= width * outputs:
        return j // outputs, j % outputs
    return j % width, j // width


def gradient_at(form: Array, units: Array, sums: Array, j: int) -> float:
    """Add up the replicas, in standard units."""
    width = int(units.shape[1])
    feature, k = _locate(form, width, j)
    total, slope = 0.0, 0.0
    for replica in range(len(sums)):
        total, slope = total + sums[replica, j], slope + sums[replica, width * int(form[OUTPUTS]) + k]
    if feature == width:
        return form[BIAS] * total
    return (total - units[CENTRE, feature] * slope) * units[FACTOR, feature]


def publish(form: Array, units: Array, j: int, value: float, raw: Array, intercepts: Array) -> None:
    """Write a parameter in the units that kernels read."""
    feature, k = _locate(form, int(units.shape[1]), j)
    if feature < units.shape[1]:
        raw[j] = value * units[FACTOR, feature]
        value = -raw[j] * units[CENTRE, feature]
    if value != 0:
        jit.atomic_add(intercepts, k, value)


def _publish_points(
    s: int, plan: Array, form: Array, units: Array, vectors: Array, j: int, raw: Array, intercepts: Array
) -> None:
    publish(form, units, j, vectors[at.X, j], raw[0], intercepts[s % 2, 0])
    if plan[at.ESTIMATE] == at.ANCHORED or plan[at.ESTIMATE] == at.RECURSIVE:
        publish(form, units, j, vectors[at.REFERENCE, j], raw[1], intercepts[s % 2, 1])


def begin(
    plan: Array,
    step_log: Array,
    form: Array,
    raw: Array,
    intercepts: Array,
    sums: Array,
    shares: Array,
    vectors: Array,
    units: Array,
) -> None:
    for j in range(first_item(), vectors.shape[1], item_stride()):
        _publish_points(1, plan, form, units, vectors, j, raw, intercepts)


def _clear(s: int, intercepts: Array, sums: Array, shares: Array, j: int) -> None:
    """Zero place `j` of the intercepts that step `s` has used, and of what the next step adds to."""
    if j < intercepts.shape[2]:
        intercepts[s % 2, 0, j], intercepts[s % 2, 1, j] = 0.0, 0.0
    if j < shares.shape[1]:
        shares[1 - s % 2, j] = 0.0
    for part in range(sums.shape[1]):
        for replica in range(sums.shape[2]):
            sums[1 - s % 2, part, replica, j] = 0.0


def _capped(plan: Array, size: float, share: float) -> float:
    """A larger share would push a rare weight past zero."""
    return min(share, 1 / (size * plan[at.L2])) if plan[at.ESTIMATE] != at.PLAIN else share


@cache
def updates(formula: Callable[..., Any]) -> tuple[Callable[..., None], Callable[..., None]]:
    """Return the kernel that takes a step, and the one that pays what sparse steps put off."""
    step_parameter = parameter_step(formula)

    def take_step(
        s: int,
        plan: Array,
        step_log: Array,
        form: Array,
        raw: Array,
        intercepts: Array,
        sums: Array,
        shares: Array,
        vectors: Array,
        units: Array,
        order: Array,
        slopes: Array,
        table: Array,
        constants: Array,
    ) -> None:
        if is_spent(plan, step_log, s):
            return
        width, size, moved = int(units.shape[1]), step_log[s, at.SIZE], 0.0
        for j in range(first_item(), vectors.shape[1], item_stride()):
            feature, share = _locate(form, width, j)[0], 1.0
            if shares.size > 0 and feature < width:
                share = shares[s % 2, width if units[CENTRE, feature] != 0 else feature]
                if units[INVERSE_FREQUENCY, feature] >= 0:
                    share = _capped(plan, size, share * units[INVERSE_FREQUENCY, feature])
                elif share > 0:
                    share = 1.0
                else:
                    vectors[at.X, j] *= 1 - size * plan[at.L2]
            if share > 0:
                gradient = gradient_at(form, units, sums[s % 2, 0], j)
                moved += step_parameter(vectors, plan, step_log, constants, s, size, j, gradient, share)
            if plan[at.ESTIMATE] == at.TABLE:
                vectors[at.MEAN, j] += gradient_at(form, units, sums[s % 2, 1], j)
            count_in_average(vectors, plan, s, j)
            _publish_points(s + 1, plan, form, units, vectors, j, raw, intercepts)
            _clear(s, intercepts, sums, shares, j)
        if plan[at.SHRINKAGE] >= 0:
            add_up(step_log[s], at.MOVED, moved)
        start = (s - 1) * int(form[BATCH])
        for r in range(
            first_item(),
            min(int(form[BATCH]), int(order.size) - start) if table.size > 0 else 0,
            item_stride(),
        ):
            for k in range(table.shape[1]):
                table[order[start + r], k] = slopes[FRESH, r, k]

    def settle(
        s: int, plan: Array, step_log: Array, form: Array, vectors: Array, units: Array, constants: Array
    ) -> None:
        size = step_log[s, at.SIZE]
        for j in range(first_item(), int(plan[at.N_PENALISED]), item_stride()):
            inverse_frequency = units[INVERSE_FREQUENCY, _locate(form, int(units.shape[1]), j)[0]]
            if inverse_frequency < 0:
                step_parameter(vectors, plan, step_log, constants, s, 0.0, j, 0.0, 1.0)
            elif inverse_frequency == 0:
                step_parameter(
                    vectors, plan, step_log, constants, s, size, j, 0.0, _capped(plan, size, float(s))
                )

    return take_step, settle
