"""The kernels that choose the size of a linear model's step by a `Length` rule. `sweeps` has the arrays."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cupyx import jit

from sksg.backends.cuda import stepping as at
from sksg.backends.cuda.lanes import add_up, first_item, item_stride, thread
from sksg.backends.cuda.losses import loss_and_slopes, or_one
from sksg.backends.cuda.stepping import note_length, value_along
from sksg.backends.cuda.sweeps import BATCH, LANES, TILE, gradient_at, publish
from sksg.backends.cuda.tiles import score_tile
from sksg.core.problem import Array


def measure(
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
) -> None:
    """Enter the gradient's sums in the step's log, and publish it as the second point."""
    gg, free, gw, ww = 0.0, 0.0, 0.0, 0.0
    for j in range(first_item(), vectors.shape[1], item_stride()):
        g, w = gradient_at(form, units, sums[s % 2, 0], j), vectors[at.X, j]
        if j < plan[at.N_PENALISED]:
            g += plan[at.L2] * w
            gg, gw, ww = gg + g * g, gw + g * w, ww + w * w
        else:
            free += g * g
        publish(form, units, j, g, raw[1], intercepts[s % 2, 1])
    add_up(step_log[s], at.GG, gg)
    add_up(step_log[s], at.GG_FREE, free)
    add_up(step_log[s], at.GW, gw)
    add_up(step_log[s], at.WW, ww)


def score_points(
    s: int,
    form: Array,
    raw: Array,
    intercepts: Array,
    order: Array,
    lines: Array,
    values: Array,
    columns: Array,
    starts: Array,
    origin: Array,
) -> None:
    """Set the first `lines` to the batch's scores, and the second to their fall per unit of step."""
    start, tile, lanes = (s - 1) * int(form[BATCH]), int(form[TILE]), int(form[LANES])
    size = min(int(form[BATCH]), int(order.size) - start)
    for line in range(int(jit.blockIdx.x) * tile, size, int(jit.gridDim.x) * tile):
        for point in range(2):
            score_tile(
                values,
                columns,
                starts,
                origin,
                lanes,
                order,
                start + line,
                min(tile, size - line),
                raw[point],
                intercepts[s % 2, point],
                lines[point],
                line,
            )


@cache
def length_choice(formula: Callable[..., Any]) -> Callable[..., None]:
    def choose_length(
        s: int,
        logged: int,
        plan: Array,
        step_log: Array,
        form: Array,
        constants: Array,
        code: int,
        targets: Array,
        weights: Array,
        parameters: Array,
        smoothing: float,
        order: Array,
        importances: Array,
        lines: Array,
    ) -> None:
        """Follow the rule through the trials whose losses are `logged`, and try the next.

        Blocks cannot wait for each other, so several make one trial a launch. One block goes on to the end.
        """
        start, alone = (s - 1) * int(form[BATCH]), jit.gridDim.x == 1
        count, offered, log = (
            min(int(form[BATCH]), int(order.size) - start),
            step_log[s, at.SIZE],
            step_log[s],
        )
        value, squared = value_along(plan, step_log, s, log[at.LOSS], 0.0), log[at.GG] + log[at.GG_FREE]
        trials = 0
        size, done = formula(step_log[s - 1, at.LAST], offered, value, squared, value, trials, constants)
        while not done:
            slot = at.TRIED + min(trials, logged)
            if trials >= logged:
                if trials > logged:
                    _clear_together(log, slot)
                loss = 0.0
                for r in range(first_item(), count, item_stride()):
                    i = int(order[start + r])
                    for k in range(lines.shape[2]):
                        lines[2, r, k] = lines[0, r, k] - size * lines[1, r, k]
                    loss += or_one(importances, i) * loss_and_slopes(
                        code, targets, weights, parameters, smoothing, i, lines[2, r]
                    )
                add_up(log, slot, loss)
                if not alone:
                    return
                jit.syncthreads()
            trials += 1
            tried = value_along(plan, step_log, s, log[slot] / count, size)
            size, done = formula(size, offered, value, squared, tried, trials, constants)
        jit.syncthreads()
        if alone and thread() == 0:
            note_length(step_log, s, size, trials)

    return choose_length


def _clear_together(log: Array, slot: int) -> None:
    jit.syncthreads()
    if thread() == 0:
        log[slot] = 0.0
    jit.syncthreads()
