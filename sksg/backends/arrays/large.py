"""A linear model's problem and Hessians over a `Matrix`, which is read in blocks. It offers no sweeps."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sksg.backends.arrays.blockwise import BlockReader, distant_origin
from sksg.backends.arrays.matrices import Matrix, Transform
from sksg.backends.base.data import Shape
from sksg.backends.base.leverage import SampledCurvature
from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.problem import Objective
from sksg.core.curvature import Curvature
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.scaling import Units

_GRAM_CHUNK = 2**24  # Numbers: 128 MB.


class BlockCurvature(SampledCurvature):
    """Hessians are float64, since float32 would lose the directions of columns that are nearly alike."""

    def __init__(self, problem: BlockLinear) -> None:
        origin = problem.within_storage(problem.far_origin())
        super().__init__(problem, origin, problem.constant_columns())
        self._X: Matrix = problem.X
        self._squares_of = problem.squares(origin)
        self._transform = Transform(*map(self._xp.asarray, (origin, problem.any_units.factor)))

    def _outer_gram(self, order: Array, scales: Array) -> Array:
        xp, size = self._xp, scales.shape[1] * (self._width + 1)
        total, length = xp.zeros((size, size)), max(1, _GRAM_CHUNK // size)
        for start in range(0, len(order), length):
            part = order[start : start + length]
            rows = (xp.zeros if self._sparse else xp.empty)((len(part), self._width + 1))
            rows[:, -1] = self._problem.data.bias
            self._X.library.gather(self._X, part, self._transform, rows)
            chunk = (scales[start : start + length, :, None] * rows[:, None, :]).reshape(len(part), size)
            total += chunk.T.dot(chunk)
        return self._X.library.get(total)

    def _bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        return self._sampler.bernoulli_sample(probabilities)

    def _read_squares(self) -> BlockReader:
        return self._squares_of


class BlockLinear(LinearProblem):
    reader: BlockReader
    curvature_class = BlockCurvature

    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        super().__init__(dataset, objective)
        self.any_units = self.units or Units(np.zeros(self._width), np.ones(self._width))
        self._whole = self._order if self._members is None else None
        self.origin = np.zeros(self._width)
        if self.data.bias:
            self.origin = self.within_storage(distant_origin(self.column_statistics))
        self.read_units = Units(self.any_units.centre - self.origin, self.any_units.factor)
        """The standard units of the entries less `origin`."""
        self.reader = BlockReader(self.X, self._whole, self.losses, self.origin, self.read_units)
        if self.X.precision == np.float32:
            _, _, mean, variance, _ = self.column_statistics
            self.reader.column_sizes = np.sqrt(variance + (mean - self.origin) ** 2) / self.target_size

    def curvature(self) -> Curvature:
        return self.within_memory(self.curvature_class(self))

    def within_storage(self, origin: Array) -> Array:
        """Drop the origin of a sparse column that some row does not store."""
        return np.where(self.shares_stored < 1, 0.0, origin) if self.sparse and origin.any() else origin

    def squares(self, origin: Array) -> BlockReader:
        return BlockReader(self.X, self._whole, self.losses, origin, self.any_units, squared=True)

    def _measure_norms(self) -> Array:
        """A dense row is centred as it is read. For a sparse one, `|(x - c) f|^2` is multiplied out."""
        xp, ones = self.device.xp, np.append(np.ones(self._width), self.data.bias)
        if self.sparse:
            centres = self.read_units.centre * self.read_units.factor
            found = self.squares(self.origin).scores(ones, self._order, 1)
            found += self.reader.scores(np.append(-2 * centres, -centres @ centres), self._order, 1)
        else:
            found = self.squares(self.any_units.centre).scores(ones, self._order, 1)
        norms = xp.zeros(self._height)
        norms[self._order] = xp.maximum(found[:, 0], 0.0)
        return norms

    @cached_property
    def shares_stored(self) -> Array:
        """Per feature of a sparse matrix, the share of rows that store it."""
        xp, zeros = self.device.xp, np.zeros(self._width + 1)
        pattern = replace(self.X, data=xp.ones(len(self.X.data), np.float32))
        reader = BlockReader(pattern, self._whole, self.losses, zeros[1:], Units(zeros[1:], zeros[1:] + 1))
        data = self.data._replace(shape=Shape(self._width, None))
        return reader.run(data, zeros, self._order, slopes=xp.ones(self.n_rows)).gradient[:-1] / self.n_rows
