"""Run the whole-sample kernel over a matrix: in pieces, on threads, in standard units."""

from functools import reduce
from itertools import starmap
from operator import iadd

import numpy as np

from sksg.backends.base.data import Data, Sums
from sksg.backends.base.units import UnitMap
from sksg.backends.cpu.passes import kernels
from sksg.backends.cpu.passes.losses import with_block_loss
from sksg.backends.cpu.passes.tiles import TILE
from sksg.backends.cpu.rows.access import Rows, aligned_zeros, row_buffer
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.compiling.jit import Bindings
from sksg.core.problem import Array
from sksg.core.scaling import Units

EMPTY = np.empty(0)
_BYTES_PER_BLOCK = 8192
_WORK_PER_LOSS = 32  # A loss and its slope, in multiply-adds.
_SETUP = 16  # A further thread's work per parameter: clearing its gradient, and adding it up.
_WORK_PER_INDEX = 6  # An entry of a sparse row.


class CpuReader:
    """Passes over `rows`. `units` are applied to the parameters and the gradient, not to each entry."""

    def __init__(self, rows: Rows, row_size: float, n_jobs: int | None, units: Units | None = None) -> None:
        self.rows, self._size, self._n_jobs, self._sparse = rows, row_size, n_jobs, rows.columns is not None
        self._units = UnitMap(units, self._sparse) if units and not units.are_raw() else None
        self._block = TILE * min(max(1, int(_BYTES_PER_BLOCK / TILE / (row_size * rows.values.itemsize))), 16)
        self._bindings = Bindings(), Bindings()

    def row_work(self, outputs: int) -> float:
        return self._size * (outputs + _WORK_PER_INDEX * self._sparse) + _WORK_PER_LOSS * outputs

    def run(
        self,
        data: Data,
        x: Array,
        order: Array,
        with_gradient: bool = True,
        *,
        table: Array = EMPTY,
        norms: Array = EMPTY,
        scores: Array = EMPTY,
        second_derivatives: Array = EMPTY,
        slopes: Array = EMPTY,
    ) -> Sums:
        width, outputs = data.shape.features, data.shape.outputs or 1
        x = np.ascontiguousarray(x, np.float64).reshape((width + 1) * outputs)
        given = len(slopes) or len(second_derivatives)
        data = Data(0, self.rows, *data[2:]) if given else with_block_loss(data, self.rows)
        call, order = self._bindings[outputs > 1].call, order.astype(np.uint32, copy=False)
        x = self._units.to_raw(x, aligned_zeros(len(x))) if self._units else x

        def task(pieces: Pieces) -> Sums:
            buffer = row_buffer(self.rows, width, 1)
            block = np.empty((self._block, outputs))
            gradient = aligned_zeros(len(x)) if with_gradient else EMPTY
            loss = squares = 0.0
            for start, end in pieces:
                lines = slice(start * outputs, end * outputs)
                arrays = (
                    x,
                    block,
                    gradient,
                    table,
                    norms,
                    scores[lines],
                    second_derivatives[lines],
                    slopes[lines],
                )
                sums = call(kernels.evaluate, data, buffer, order[start:end], *arrays)
                loss, squares = loss + sums[0], squares + sums[1]
            return Sums(loss, gradient, squares)

        setup = _SETUP * len(x) if with_gradient else 0
        (loss, gradient, squares), *others = share_out(
            task, len(order), self.row_work(outputs), self._n_jobs, setup
        )
        for other in others:
            loss, squares = loss + other.loss, squares + other.squares
            gradient += other.gradient
        if self._units and with_gradient:
            self._units.to_standard(gradient)
        return Sums(loss, gradient, squares)


class SquareReader(CpuReader):
    """For the passes over squared entries, which always give the slopes."""

    def run(self, data: Data, x: Array, order: Array, with_gradient: bool = True, **given: Array) -> Sums:
        outputs, call = data.shape.outputs or 1, self._bindings[0].call
        slopes, scores = (given.get(name, EMPTY).reshape(-1, outputs) for name in ("slopes", "scores"))
        raw = self._units.to_raw(x, aligned_zeros(len(x))) if self._units else x

        def task(pieces: Pieces) -> Array:
            buffer, sums = row_buffer(self.rows, data.shape.features, 1), aligned_zeros(len(x))
            for part in starmap(slice, pieces):
                arrays = order[part], raw, slopes[part], scores[part], sums
                call(kernels.with_slopes, self.rows, data.shape, buffer, *arrays)
            return sums

        sums = reduce(
            iadd, share_out(task, len(order), self.row_work(outputs), self._n_jobs, _SETUP * len(x))
        )
        scores += x[-outputs:]
        sums[-outputs:] = data.bias * np.einsum("ik->k", slopes)
        if self._units:
            self._units.to_standard(sums)
        return Sums(0.0, sums, 0.0)
