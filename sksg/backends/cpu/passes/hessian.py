"""A linear model's curvature on the CPU."""

from functools import cached_property

import numpy as np

from sksg.backends.base.leverage import SampledCurvature
from sksg.backends.base.linear import LinearProblem
from sksg.backends.cpu.passes.columns import ColumnQuadratic
from sksg.backends.cpu.passes.gram import Design, outer_gram, scattered_gram
from sksg.backends.cpu.passes.reader import SquareReader
from sksg.backends.cpu.rows.access import Rows, as_rows
from sksg.compiling.jit import read_only
from sksg.core.curvature import Quadratic
from sksg.core.problem import Array
from sksg.core.scaling import Units


class CpuCurvature(SampledCurvature):
    scatters = True

    def __init__(self, problem: LinearProblem, origin: Array, constant: Array) -> None:
        super().__init__(problem, origin, constant)
        factor = problem.units.factor if problem.units else np.ones(self._width)
        self._design = Design(as_rows(problem.X), origin, read_only(factor), problem.data.bias)

    def restricted(self, outputs: Array, features: Array, diagonal: Array) -> Quadratic:
        design = self._design._replace(rows=self._centred_rows)
        return ColumnQuadratic(
            design,
            *self._rows_for_products(),
            self.coupled,
            outputs,
            features,
            self._problem.l2,
            self._note_work,
        )

    def _note_work(self, entries: float) -> None:
        """Count it in rows, so that slow solves show when the whole matrix would pay."""
        self._problem.evaluations += int(entries / (self._problem.row_size * self.n_outputs))

    def _gram(self, order: Array, weights: Array) -> Array:
        if self._costs.prefers_scattering():
            return scattered_gram(self._design, order, weights, self._problem.n_jobs)
        return super()._gram(order, weights)

    def _outer_gram(self, order: Array, scales: Array) -> Array:
        return outer_gram(self._design, order, scales, self._problem.n_jobs)

    def _bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        return self._sampler.bernoulli_sample(probabilities)

    def _read_squares(self) -> SquareReader:
        problem, rows = self._problem, self._centred_rows._replace(squared=True)
        units = problem.units and Units(read_only(np.zeros(self._width)), read_only(problem.units.factor**2))
        return SquareReader(rows, problem.row_size, problem.n_jobs, units)

    @cached_property
    def _centred_rows(self) -> Rows:
        return as_rows(self._problem.X, Units(self._design.origin, np.ones(self._width)))
