"""A linear model over a dense or CSR matrix on the device."""

from collections.abc import Callable
from functools import cached_property

import cupy
import numpy as np

from sksg.backends.base.data import Shape
from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.problem import Objective
from sksg.backends.cuda.hessian import CudaCurvature
from sksg.backends.cuda.matrix import Csr
from sksg.backends.cuda.problem import CudaProblem
from sksg.backends.cuda.reader import CudaReader
from sksg.backends.cuda.sweeper import LinearSweeper
from sksg.core.curvature import Curvature
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.scaling import Units
from sksg.core.sweep import Sweep, SweepResult


class CudaLinear(CudaProblem, LinearProblem):
    reader: CudaReader

    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        super().__init__(dataset, objective)
        origin = self.far_origin()
        if isinstance(self.X, Csr) and origin.any():
            origin[self._shares_stored < 1] = 0
        centre, factor = self.units or Units(np.zeros(self._width), np.ones(self._width))
        self.reader = CudaReader(self.X, origin, Units(centre - origin, factor))

    def curvature(self) -> Curvature:
        return self.within_memory(CudaCurvature(self, self.reader))

    def _sweeper(self, sweep: Sweep, importances: Array) -> Callable[[Array, Array], SweepResult]:
        return LinearSweeper(self, self.reader, sweep, importances, lambda: self._inverse_frequency)

    def _measure_norms(self) -> Array:
        """`|(x - c) f|^2` is a score of the squared entries, plus one of the entries."""
        (centre, factor), origin = self.reader.units, self.reader.origin
        constant = self.data.bias + (centre * factor) @ (centre * factor)
        norms, scores = cupy.zeros(self._height), cupy.empty(self.n_rows)
        for power, weights, intercept in ((2, factor**2, constant), (1, -2 * centre * factor**2, 0.0)):
            self._read_raw(power, origin, np.append(weights, intercept), False, scores=scores)
            norms[self._order] += scores
        return cupy.maximum(norms, 0.0)

    @cached_property
    def _shares_stored(self) -> Array:
        """Per feature, the share of rows that store it."""
        zeros = np.zeros(self._width + 1)
        return self._read_raw(0, zeros[:-1], zeros, True)[:-1] / self.n_rows

    @cached_property
    def _inverse_frequency(self) -> Array:
        """The inverse of that, or 0. Centring gives a feature to every row."""
        shares = np.where(self.reader.units.centre != 0, 1.0, self._shares_stored)
        return np.divide(1, shares, out=shares, where=shares > 0)

    def _read_raw(self, power: int, origin: Array, x: Array, with_sums: bool, **arrays: Array) -> Array:
        reader = CudaReader(self.X, origin, Units(np.zeros(self._width), np.ones(self._width)), power)
        data = self.data._replace(shape=Shape(self._width, None))
        return reader.run(data, x, self._order, with_sums, slopes=cupy.ones(self.n_rows), **arrays).gradient
