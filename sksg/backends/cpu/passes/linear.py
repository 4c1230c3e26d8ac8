"""A linear model's passes over a dense or CSR matrix in memory, and its rows as sweeps read them."""

from functools import cached_property
from typing import Any

import numpy as np

from sksg.backends.base.data import Data
from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.problem import Objective
from sksg.backends.cpu.passes import kernels
from sksg.backends.cpu.passes.device import CPU
from sksg.backends.cpu.passes.hessian import CpuCurvature
from sksg.backends.cpu.passes.reader import CpuReader
from sksg.backends.cpu.rows.access import aligned_zeros, as_rows, row_buffer
from sksg.backends.cpu.rows.threads import Pieces, piece_length, share_out
from sksg.backends.cpu.rows.unit_weights import UnitChange, unit_change_of
from sksg.core.curvature import Curvature
from sksg.core.dataset import Dataset
from sksg.core.problem import Array

_FAR = 100
_BYTES_AHEAD = 8192  # Enough to cover the wait for memory.


class CpuPasses(LinearProblem):
    device = CPU

    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        super().__init__(dataset, objective)
        units = objective.units
        # Moving the centre to the intercept cancels digits: as many as it is deviations from zero.
        movable = units is None or np.abs(units.centre * units.factor).max() < _FAR
        self._movable, rows = movable, as_rows(self.X, None if movable else units)
        self.reader = reader = CpuReader(rows, self.row_size, self.n_jobs, units if movable else None)
        self.row_work = reader.row_work(self._outputs)
        ahead = min(max(4, int(_BYTES_AHEAD / (self.row_size * self.X.dtype.itemsize))), 10)
        self.data = self.data._replace(rows=rows, ahead=ahead)

    def zeros(self) -> Array:
        return aligned_zeros(self.n_parameters)

    def curvature(self) -> Curvature:
        return self.within_memory(CpuCurvature(self, self.far_origin(), self.constant_columns()))

    @cached_property
    def standard(self) -> Data:
        """The data with each entry read in standard units, as single steps need it."""
        return self.data._replace(rows=as_rows(self.X, self.units))

    @cached_property
    def for_linear_steps(self) -> tuple[Data, UnitChange | None]:
        """The same, or raw rows and a stretch where that is quicker."""
        if self.sparse and self._movable and self.units and not self.units.are_raw():
            return self.data, unit_change_of(self.units)
        return self.standard, None

    def _buffer(self) -> Any:
        return row_buffer(self.standard.rows, self._width, self._outputs)

    def _measure_norms(self) -> Array:
        norms = np.zeros(self._height)

        def task(pieces: Pieces) -> None:
            buffer = self._buffer()
            for start, end in pieces:
                kernels.squared_norms(
                    self.standard.rows, buffer, self._order[start:end], self.data.bias, norms
                )

        share_out(task, self.n_rows, self.row_size, self.n_jobs)
        return norms

    @cached_property
    def inverse_frequency(self) -> Array:
        """Per feature, the inverse of the share of rows that have it, or 0 if none has."""
        counts, buffer, length = np.zeros(self._width), self._buffer(), piece_length(self.row_size)
        for start in range(0, self.n_rows, length):
            kernels.count_columns(self.standard.rows, buffer, self._order[start : start + length], counts)
        return np.divide(self.n_rows, counts, out=counts, where=counts > 0)
