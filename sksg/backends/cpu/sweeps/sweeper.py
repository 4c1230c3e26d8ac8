"""Set a sweep up once, so that each epoch costs little more than its kernel call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sksg.backends.base.data import Data
from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.cpu.rows.access import aligned_zeros, row_buffer
from sksg.backends.cpu.rows.model import with_loss
from sksg.backends.cpu.rows.threads import piece_length
from sksg.backends.cpu.rows.unit_weights import in_data_units
from sksg.backends.cpu.sweeps import general, lengths, plain
from sksg.backends.cpu.sweeps.stepping import Rule, State
from sksg.compiling.jit import Kernel
from sksg.core.problem import Array
from sksg.core.sweep import Recursive, Sweep, SweepResult, Table


def sweeper(problem: CpuPasses, sweep: Sweep, importances: Array) -> Callable[[Array, Array], SweepResult]:
    """Choose the kernel."""
    if sweep.update.linear and sweep.batch_size == 1 and not (sweep.average or sweep.length):
        overlaps = not problem.sparse and problem.data.shape.outputs is None
        if overlaps and isinstance(sweep.estimate, Table | None):
            return _LinearSweeper(plain.overlapped_sweep(problem.loss.function), problem, sweep, importances)
        if sweep.estimate is None and sweep.update.idle == "decays":
            return _LinearSweeper(plain.scaled_sweep(problem.loss.function), problem, sweep, importances)
    return _GeneralSweeper(problem, sweep, importances)


class _LinearSweeper:
    """Runs a kernel of `plain`."""

    def __init__(self, source: Kernel, problem: CpuPasses, sweep: Sweep, importances: Array) -> None:
        data, unit_change = problem.for_linear_steps
        outputs = data.shape.outputs or 1
        buffer = row_buffer(data.rows, data.shape.features, outputs)
        table, mean = sweep.estimate[:2] if sweep.estimate else (None, None)
        self._setup = plain.Setup(
            Data(0, *data[1:]),
            buffer,
            sweep.x,
            np.zeros(outputs),
            importances,
            problem.l2,
            table,
            mean,
            problem.population,
            unit_change,
        )
        self._source, self._memory, self._length = source, sweep.memory, piece_length(problem.row_work)
        self._kernel: Any = None

    def __call__(self, order: Array, steps: Array) -> SweepResult:
        setup, count, loss, scale = self._setup, len(order), 0.0, 1.0
        if self._kernel is None:
            self._kernel = self._source.bound(setup, order, steps, scale, 0, count)
        with in_data_units(setup.x, setup.unit_change):
            for start in range(0, count, self._length):
                part, scale = self._kernel(
                    setup, order, steps, scale, start, min(start + self._length, count)
                )
                loss += part
        self._memory.t += count
        return SweepResult(count, count, loss / count)


class _GeneralSweeper:
    """Runs the kernels of `sweeps`."""

    def __init__(self, problem: CpuPasses, sweep: Sweep, importances: Array) -> None:
        data, update, estimate, size = problem.standard, sweep.update, sweep.estimate, sweep.batch_size
        width, outputs, sparse = data.shape.features, data.shape.outputs or 1, data.rows.columns is not None
        decays = update.idle == "decays" and estimate is None
        lazy = sparse and update.idle != "moves" and not isinstance(estimate, Recursive)
        self._data, self._sweep, self._importances = with_loss(data), sweep, importances
        self._state = State(
            **sweep.vectors(),
            previous=estimate.previous if isinstance(estimate, Recursive) else None,
            table=estimate.entries if isinstance(estimate, Table) else None,
            inverse_frequency=problem.inverse_frequency if lazy and not decays else None,
        )
        shrinkage = estimate.shrinkage if isinstance(estimate, Recursive) else None
        self._rule = Rule(
            problem.l1,
            problem.l2,
            problem.population,
            constants=tuple(map(float, update.constants)),
            decay=problem.l2 if decays else None,
            shrinkage=-1.0 if shrinkage is None else float(shrinkage),
        )
        self._space: Any = general.Scratch(
            row_buffer(data.rows, width, outputs), np.zeros(outputs), np.zeros(outputs)
        )
        self._length_state, length = None, sweep.length
        if length:
            line = np.empty((size, 2, outputs)) if length.searches else None
            self._length_state = lengths.LengthState(tuple(map(float, length.constants)), np.zeros(5), line)
        if size == 1 and (lazy or not sparse) and not length:
            self._source = general.row_sweep(update.formula)
        else:
            self._source = general.batch_sweep(update.formula, length and length.formula)
            batch = general.Batch(
                aligned_zeros(len(sweep.x)),
                fresh=np.empty(size * outputs) if isinstance(estimate, Table) else None,
                touched=np.empty(width + 1, np.int64) if lazy else None,
                shares=np.zeros(width) if lazy else None,
            )
            self._space = self._space, batch, self._length_state
        self._length = piece_length(size * problem.row_work + (0 if lazy else len(sweep.x)))
        self._kernel: Any = None

    def __call__(self, order: Array, steps: Array) -> SweepResult:
        size, memory, average = self._sweep.batch_size, self._sweep.memory, self._sweep.average
        rule = self._rule._replace(first_averaged=memory.t + 1 + average.skip) if average else self._rule
        fixed = (
            self._data,
            self._state,
            rule,
            general.Batches(order, size, self._importances, steps),
            self._space,
        )
        clock = (memory.t, memory.travel, 1.0, 1.0, 0.0, -1.0)
        if self._kernel is None:
            self._kernel = self._source.bound(*fixed, clock, 0, 0)
        n_steps, taken, loss, over = -(-len(order) // size), 0, 0.0, False
        tally = self._length_state.tally if self._length_state else np.zeros(5)
        if self._length_state:
            weights = self._sweep.x[: -(self._data.shape.outputs or 1)]
            tally[:] = 0
            tally[lengths.SQUARED_WEIGHTS], tally[lengths.LAST_LENGTH] = weights @ weights, memory.length
        while not over:
            taken, part, over, clock = self._kernel(*fixed, clock, taken, min(taken + self._length, n_steps))
            loss += part
        memory.t, memory.travel = clock[:2]
        memory.length = tally.item(lengths.LAST_LENGTH)
        if average:
            average.note(taken)
        rows = min(taken * size, len(order))
        return SweepResult(
            taken, rows, loss / rows, tally.item(lengths.SUM_OF_NORMS), int(tally[lengths.TRIAL_ROWS])
        )
