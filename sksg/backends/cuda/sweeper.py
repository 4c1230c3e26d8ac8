"""A linear model's sweep on the device: two kernels a step, and up to five more under a `Length` rule."""

from collections.abc import Callable

import cupy
import numpy as np

from sksg.backends.arrays.large import BlockLinear
from sksg.backends.cuda import lengths, sweeps
from sksg.backends.cuda.bridge import MAX_BLOCKS, blocks_for, for_each, for_steps
from sksg.backends.cuda.lanes import lanes_for
from sksg.backends.cuda.losses import targets_of
from sksg.backends.cuda.matrix import parts
from sksg.backends.cuda.stepping import GRID_TRIALS, PLAIN, RECURSIVE, TABLE, Sweeper
from sksg.backends.cuda.tiles import tile_size
from sksg.core.problem import Array
from sksg.core.sweep import Sweep, Table

# The gradient is summed in copies, so that fewer threads wait to add to the same number.
_ADDITIONS_PER_COPY, _MOST_COPIES = 32, 8
_FEW_BLOCKS = 4  # One block tries a step on their rows sooner than another launch would.


class LinearSweeper(Sweeper):
    """`sweeps` describes the arrays."""

    def __init__(self, problem: BlockLinear, sweep: Sweep, importances: Array) -> None:
        super().__init__(problem, sweep)
        data, size, n, idle = problem.data, sweep.batch_size, len(sweep.x), sweep.update.idle
        outputs, tile, units = data.shape.outputs or 1, tile_size(size, problem.row_size), problem.read_units
        self._blocks = min(-(-size // tile), MAX_BLOCKS)
        lazy = problem.sparse and idle != "moves" and self.kind != RECURSIVE
        rests = lazy and not (idle == "decays" and self.kind == PLAIN)
        self._settles = rests or (lazy and problem.l1 > 0)
        self._rows = *parts(problem.X), cupy.asarray(problem.origin[: None if problem.origin.any() else 0])
        self._targets = targets_of(data)
        self._importances = cupy.asarray(importances)
        self._units = cupy.asarray(
            np.array([*units, _inverse_frequency(problem) if rests else -units.factor])
        )
        form = outputs, problem.sparse, data.bias, problem.population, size, tile, lanes_for(problem.row_size)
        self._form = cupy.asarray(np.array(form, float))
        # Every step reads and clears all copies, which must not cost more than its rows do.
        copies = min(
            (size if problem.sparse else self._blocks) / _ADDITIONS_PER_COPY, size * problem.row_size / n
        )
        sums = 2, 1 + (self.kind == TABLE), int(np.clip(copies, 1, _MOST_COPIES)), n
        self._shapes = (2, n), (2, 2, outputs), sums, (2, data.shape.features + 1 if lazy else 0)
        """Of `raw`, `intercepts`, `sums` and `shares`."""
        self._slopes = cupy.empty((3, size, outputs))
        self._table = (
            sweep.estimate.entries if isinstance(sweep.estimate, Table) else cupy.empty((0, outputs))
        )

    def queue(self, order: Array, plan: Array, step_log: Array) -> None:
        n, last = self.vectors.shape[1], len(step_log) - 1
        common = plan, step_log, self._form, *map(cupy.zeros, self._shapes)
        state, entries = (self.vectors, self._units), (order, self._slopes, self._table)
        visits = cupy.zeros(len(self._table), np.int32)
        reading = *common, *entries, *self._rows, *self._targets, self._importances, visits
        take_step, settle = sweeps.updates(self.sweep.update.formula)
        items = max(n, self.sweep.batch_size * (self.kind == TABLE))
        kernels = [
            for_steps(sweeps.read_batch, self._blocks, *reading),
            *self._length_kernels(order, common),
            for_steps(take_step, blocks_for(items), *common, *state, *entries, self.constants),
        ]
        for_each(sweeps.begin, n, *common, *state)
        for s in range(1, last + 1):
            for kernel in kernels:
                kernel(s)
        if self._settles:
            for_each(settle, n, last, plan, step_log, self._form, *state, self.constants)

    def _length_kernels(self, order: Array, common: tuple[Array, ...]) -> list[Callable[[int], None]]:
        if not (length := self.sweep.length):
            return []
        choose, blocks = lengths.length_choice(length.formula), blocks_for(self.sweep.batch_size)
        given = *common[:3], self.length_constants, *self._targets, order, self._importances, self._slopes
        kernels = [
            for_steps(lengths.measure, blocks_for(len(self.sweep.x)), *common, self.vectors, self._units)
        ]
        if length.searches:
            kernels += [
                for_steps(lengths.score_points, self._blocks, *common[2:5], order, self._slopes, *self._rows)
            ]
        spread = GRID_TRIALS if length.searches and blocks > _FEW_BLOCKS else 0
        return kernels + [
            for_steps(choose, blocks if k < spread else 1, k, *given) for k in range(spread + 1)
        ]


def _inverse_frequency(problem: BlockLinear) -> Array:
    """Return one over the share of rows that store each feature, or 0. Centring gives it to every row."""
    shares = np.where(problem.read_units.centre != 0, 1.0, problem.shares_stored)
    return np.divide(1, shares, out=shares, where=shares > 0)
