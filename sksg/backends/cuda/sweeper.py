"""A linear model's sweep on the device: two kernels a step, and two or three more under a `Length` rule."""

from collections.abc import Callable

import cupy
import numpy as np

from sksg.backends.base.problem import MatrixProblem
from sksg.backends.cuda import sweeps
from sksg.backends.cuda.bridge import MAX_BLOCKS, for_each, launch
from sksg.backends.cuda.losses import targets_of
from sksg.backends.cuda.reader import CudaReader, score_rows
from sksg.backends.cuda.stepping import PLAIN, RECURSIVE, TABLE, Sweeper
from sksg.backends.cuda.tiles import tile_size
from sksg.core.problem import Array
from sksg.core.sweep import Sweep, Table


class LinearSweeper(Sweeper):
    """`sweeps` describes the arrays."""

    def __init__(
        self,
        problem: MatrixProblem,
        reader: CudaReader,
        sweep: Sweep,
        importances: Array,
        inverse_frequency: Callable[[], Array],
    ) -> None:
        super().__init__(problem, sweep)
        data, size, n, idle = problem.data, sweep.batch_size, len(sweep.x), sweep.update.idle
        outputs, self._tile = data.shape.outputs or 1, tile_size(size, reader.row_size)
        self._blocks = min(-(-size // self._tile), MAX_BLOCKS)
        lazy = reader.sparse and idle != "moves" and self.kind != RECURSIVE
        rests = lazy and not (idle == "decays" and self.kind == PLAIN)
        self._settles = rests or (lazy and problem.l1 > 0)
        self._rows = reader.rows
        self._targets = targets_of(data)
        self._importances = cupy.asarray(importances)
        self._units = cupy.asarray(
            np.array([*reader.units, inverse_frequency() if rests else -reader.units.factor])
        )
        self._form = cupy.asarray(
            np.array([outputs, reader.sparse, data.bias, problem.population, size, self._tile], float)
        )
        self._raw, self._intercepts = cupy.zeros((2, n)), cupy.zeros((2, 2, outputs))
        self._sums = cupy.zeros((2, 1 + (self.kind == TABLE), reader.replicas, n))
        self._shares = cupy.zeros((2, data.shape.features + 1 if lazy else 0))
        self._slopes = cupy.empty((3, size, outputs))
        self._table = (
            sweep.estimate.entries if isinstance(sweep.estimate, Table) else cupy.empty((0, outputs))
        )
        self._visits = cupy.zeros(len(self._table), np.int32)

    def queue(self, order: Array, plan: Array, step_log: Array) -> None:
        length, n, size = self.sweep.length, self.vectors.shape[1], self.sweep.batch_size
        common = plan, step_log, self._form, self._raw, self._intercepts, self._sums, self._shares
        state, entries = (self.vectors, self._units), (order, self._slopes, self._table)
        reading = *common, *entries, *self._rows, *self._targets, self._importances, self._visits
        step, settle = sweeps.updates(self.sweep.update.formula)
        for array in (self._intercepts, self._sums, self._shares, self._visits):
            array.fill(0)
        for_each(sweeps.begin, n, *common, *state)
        for s in range(1, len(step_log)):
            launch(sweeps.read_batch, self._blocks, s, *reading)
            if length:
                batch = order[(s - 1) * size : s * size]
                for_each(sweeps.measure, n, s, *common, *state)
                for point in range(2 if length.searches else 0):
                    model = self._raw[point], self._intercepts[s % 2, point], self._slopes[point]
                    launch(score_rows, size // 8, *self._rows, batch, *model)
                rule = sweeps.length_choice(length.formula), self.length_constants
                launch(
                    rule[0],
                    1,
                    s,
                    plan,
                    step_log,
                    rule[1],
                    *self._targets,
                    batch,
                    self._importances,
                    self._slopes,
                )
            for_each(step, max(n, size * (self.kind == TABLE)), s, *common, *state, *entries, self.constants)
        if self._settles:
            for_each(settle, n, len(step_log) - 1, plan, step_log, self._form, *state, self.constants)
