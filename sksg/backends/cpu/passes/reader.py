"""Run the whole-sample kernel over a matrix: in pieces, on threads, in standard units."""

import numpy as np

from sksg.backends.base.data import Data, Sums
from sksg.backends.base.units import to_raw, to_standard
from sksg.backends.cpu.passes import kernels
from sksg.backends.cpu.passes.tiles import TILE
from sksg.backends.cpu.rows.access import Rows, aligned_zeros, row_buffer
from sksg.backends.cpu.rows.threads import Pieces, share_out
from sksg.compiling.jit import Bindings
from sksg.core.problem import Array
from sksg.core.scaling import Units

EMPTY = np.empty(0)
_BYTES_PER_BLOCK = 8192
_WORK_PER_LOSS = 32  # A loss and its slope, in multiply-adds.
_WORK_PER_INDEX = 6  # An entry of a sparse row, likewise.


class CpuReader:
    """Passes over `rows`. `units` are applied to the parameters and the gradient, not to each entry."""

    def __init__(self, rows: Rows, row_size: float, n_jobs: int | None, units: Units | None = None) -> None:
        self.rows, self._size, self._n_jobs, self._units = rows, row_size, n_jobs, units
        self._sparse = rows.columns is not None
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
    ) -> Sums:
        width, outputs = data.shape.features, data.shape.outputs or 1
        x = np.ascontiguousarray(x, np.float64).reshape((width + 1) * outputs)
        data, layout = Data(data.loss, self.rows, *data[2:]), (width, outputs, self._sparse)
        call = self._bindings[outputs > 1].call
        if self._units:
            standard, x = x, aligned_zeros(len(x))
            call(to_raw, standard, *self._units, layout, x)

        def task(pieces: Pieces) -> Sums:
            buffer = row_buffer(self.rows, width, 1)
            block = np.empty((self._block, outputs))
            gradient = aligned_zeros(len(x)) if with_gradient else EMPTY
            loss = squares = 0.0
            for start, end in pieces:
                lines = slice(start * outputs, end * outputs)
                arrays = x, block, gradient, table, norms, scores[lines], second_derivatives[lines]
                sums = call(kernels.evaluate, data, buffer, order[start:end], *arrays)
                loss, squares = loss + sums[0], squares + sums[1]
            return Sums(loss, gradient, squares)

        setup = 16 * len(x) if with_gradient else 0
        (loss, gradient, squares), *others = share_out(
            task, len(order), self.row_work(outputs), self._n_jobs, setup
        )
        for other in others:
            loss, squares = loss + other.loss, squares + other.squares
            gradient += other.gradient
        if self._units and with_gradient:
            call(to_standard, gradient, *self._units, layout)
        return Sums(loss, gradient, squares)
