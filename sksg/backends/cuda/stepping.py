"""The part of a sweep on the device that is the same for any model: its state, and one parameter's step.

Between the first kernel of a sweep and the last, nothing crosses to the host. So all that a step needs
is in three arrays: `vectors`, the `plan`, and the `step_log`, which has a line per step.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np

from sksg.core.problem import Array, Problem
from sksg.core.sweep import Anchored, Recursive, Sweep, SweepResult, Table

X, A, B, MEAN, REFERENCE, TOTAL = range(6)  # In the order of `Sweep.vectors`.
L1, L2, N_PENALISED, N_STATES, ESTIMATE, SHRINKAGE, CLOCK, FIRST_AVERAGED = range(8)
PLAIN, ANCHORED, TABLE, RECURSIVE = range(4)
# A step's size, the sum of those so far, its batch's mean loss and its squared move. The rest is for a
# `Length` rule: `|g|^2` over the weights and over the others, `g.w`, `|w|^2`, the last size, the number of
# trials, and from `TRIED` their summed losses.
SIZE, TRAVEL, LOSS, MOVED, GG, GG_FREE, GW, WW, LAST, TRIALS, TRIED = range(11)
GRID_TRIALS = 2  # That a large batch spreads over the device. A search from the last size seldom needs more.


class Sweeper:
    """Carries a sweep's state to the device and back. A subclass queues the kernels."""

    def __init__(self, problem: Problem, sweep: Sweep) -> None:
        estimate = sweep.estimate
        self.sweep, self.vectors = sweep, cupy.zeros((TOTAL + 1, len(sweep.x)))
        self.kind = {Anchored: ANCHORED, Table: TABLE, Recursive: RECURSIVE}.get(type(estimate), PLAIN)
        self._lines = {k: vector for k, vector in enumerate(sweep.vectors().values()) if vector is not None}
        shrinkage = estimate.shrinkage if isinstance(estimate, Recursive) else None
        self._shrinkage = -1.0 if shrinkage is None else shrinkage
        self._fixed = (
            problem.l1,
            problem.l2,
            problem.n_penalised,
            sweep.update.n_states,
            self.kind,
            self._shrinkage,
        )
        self.constants = cupy.asarray(np.array(sweep.update.constants, float))
        self.length_constants = cupy.asarray(np.array(sweep.length.constants if sweep.length else (), float))

    def queue(self, order: Array, plan: Array, step_log: Array) -> None:
        raise NotImplementedError

    def plan_and_log(self, n_rows: int, steps: Array) -> tuple[Array, Array]:
        size, memory, average = self.sweep.batch_size, self.sweep.memory, self.sweep.average
        lines = np.zeros((-(-n_rows // size) + 1, TRIED + GRID_TRIALS + 1))
        lines[1:, SIZE], lines[0, LAST] = steps, memory.length
        lines[:, TRAVEL] = memory.travel + (0 if self.sweep.length else lines[:, SIZE].cumsum())
        first_averaged = memory.t + 1 + average.skip if average else np.inf
        return np.array([*self._fixed, memory.t, first_averaged], float), lines

    def __call__(self, order: Array, steps: Array) -> SweepResult:
        plan, step_log = map(cupy.asarray, self.plan_and_log(len(order), steps))
        for k, vector in self._lines.items():
            self.vectors[k].set(vector)
        self.queue(order, plan, step_log)
        for k, vector in self._lines.items():
            vector[:] = self.vectors[k].get()
        return self._account(step_log.get()[1:], len(order))

    def _account(self, lines: Array, n_rows: int) -> SweepResult:
        size, memory, average = self.sweep.batch_size, self.sweep.memory, self.sweep.average
        if self._shrinkage >= 0:
            squares = lines[:, MOVED] / lines[:, SIZE] ** 2
            lines = lines[: np.append(squares <= self._shrinkage * squares[0], True).argmax() + 1]
        counts = np.minimum(size, n_rows - size * np.arange(len(lines)))
        memory.t = memory.t + len(lines)
        memory.travel = lines[-1, TRAVEL].item()
        memory.length = lines[-1, LAST].item()
        if average:
            average.note(len(lines))
        rows, norms = int(counts.sum()), np.sqrt(lines[:, GG] + lines[:, GG_FREE]).sum()
        return SweepResult(
            len(lines),
            rows,
            float(lines[:, LOSS] @ counts) / rows,
            float(norms),
            int(lines[:, TRIALS] @ counts),
        )


def is_spent(plan: Array, step_log: Array, s: int) -> bool:
    """Return whether a recursive estimate ran out before step `s`, which counts from 1."""
    if plan[SHRINKAGE] < 0 or s == 1:
        return False
    first, last = step_log[1, SIZE], step_log[s - 1, SIZE]
    return step_log[s - 1, MOVED] / (last * last) <= plan[SHRINKAGE] * step_log[1, MOVED] / (first * first)


@cache
def parameter_step(formula: Callable[..., Any]) -> Callable[..., float]:
    def step_parameter(
        vectors: Array,
        plan: Array,
        step_log: Array,
        constants: Any,
        s: int,
        size: float,
        j: int,
        gradient: float,
        share: float,
    ) -> float:
        """Update parameter `j`, taking `share` of the dense terms. Return its squared move."""
        w, a, b, l1 = vectors[X, j], 0.0, 0.0, 0.0
        if plan[ESTIMATE] != PLAIN:
            gradient += share * vectors[MEAN, j]
        if plan[ESTIMATE] == RECURSIVE:
            vectors[MEAN, j], vectors[REFERENCE, j] = gradient, w
        if j < plan[N_PENALISED]:
            gradient, l1 = gradient + share * plan[L2] * w, share * plan[L1]
        if plan[N_STATES] > 0:
            a, b = vectors[A, j], vectors[B, j]
        after, a, b = formula(
            w, gradient, a, b, size, l1, int(plan[CLOCK]) + s, step_log[s, TRAVEL], constants
        )
        vectors[X, j] = after
        if plan[N_STATES] > 0:
            vectors[A, j], vectors[B, j] = a, b
        return (after - w) * (after - w)

    return step_parameter


def count_in_average(vectors: Array, plan: Array, s: int, j: int) -> None:
    if plan[CLOCK] + s >= plan[FIRST_AVERAGED]:
        vectors[TOTAL, j] += vectors[X, j]


def value_along(plan: Array, step_log: Array, s: int, loss: float, size: float) -> float:
    """Return the batch's objective after a step of this size, given its loss there."""
    return loss + plan[L2] / 2 * (step_log[s, WW] - size * (2 * step_log[s, GW] - size * step_log[s, GG]))


def note_length(step_log: Array, s: int, size: float, trials: int) -> None:
    step_log[s, SIZE], step_log[s, TRAVEL] = size, step_log[s - 1, TRAVEL] + size
    step_log[s, LAST], step_log[s, TRIALS] = size if size > 0 else step_log[s - 1, LAST], float(trials)
