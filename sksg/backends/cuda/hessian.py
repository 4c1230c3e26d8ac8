"""A linear model's curvature on the device. cuBLAS multiplies chunks of gathered rows."""

import cupy
import numpy as np

from sksg.backends.base.leverage import SampledCurvature
from sksg.backends.base.linear import LinearProblem
from sksg.backends.cuda import random
from sksg.backends.cuda.bridge import launch
from sksg.backends.cuda.reader import CudaReader
from sksg.backends.cuda.tiles import gather
from sksg.core.problem import Array
from sksg.core.scaling import Units

_CHUNK = 2**24  # Numbers.


class CudaCurvature(SampledCurvature):
    speed = 50.0

    def __init__(self, problem: LinearProblem, reader: CudaReader) -> None:
        super().__init__(problem, reader.origin, problem.constant_columns())
        self._reader, self._factor = reader, cupy.asarray(reader.units.factor)

    def _outer_gram(self, order: Array, scales: Array) -> Array:
        size = scales.shape[1] * (self._width + 1)
        total, length = cupy.zeros((size, size)), max(1, _CHUNK // size)
        for start in range(0, len(order), length):
            part = cupy.ascontiguousarray(order[start : start + length])
            rows = cupy.zeros((len(part), self._width + 1))
            rows[:, -1] = self._problem.data.bias
            launch(gather, len(part) // 8, *self._reader.rows[:4], self._factor, part, rows)
            chunk = (scales[start : start + length, :, None] * rows[:, None, :]).reshape(len(part), size)
            total += chunk.T @ chunk
        return total.get()

    def _bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        return random.bernoulli_sample(probabilities, self._sampler)

    def _read_squares(self) -> CudaReader:
        reader = self._reader
        return CudaReader(reader.X, reader.origin, Units(np.zeros(self._width), reader.units.factor**2), 2)
