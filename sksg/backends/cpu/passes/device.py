"""The CPU as a `Device`."""

import numpy as np

from sksg.backends.base.data import Data, Device
from sksg.backends.cpu.passes import kernels, losses
from sksg.backends.cpu.passes.layers import CpuLayers
from sksg.backends.cpu.passes.moments import column_moments
from sksg.compiling.jit import Bindings, read_only
from sksg.core.problem import Array


class CpuLosses:
    """`Losses` for one problem, whose arguments keep their types."""

    def __init__(self, n_outputs: int) -> None:
        self._call, self._block = Bindings().call, np.empty((64, n_outputs))

    def at_zero(self, data: Data, order: Array) -> float:
        return kernels.loss_at_zero(data, order, self._block[0])

    def along(self, data: Data, order: Array, start: Array, end: Array, t: float) -> tuple[float, float]:
        return self._call(kernels.along, data, order, start, end, float(t), self._block)

    def unsmoothed(self, data: Data, order: Array, scores: Array) -> tuple[float, float]:
        return self._call(losses.unsmoothed, data, order, scores)

    def second_derivatives(
        self, data: Data, order: Array, scores: Array, damping: float, share: float
    ) -> Array:
        second_derivatives = np.empty((len(order), self._block.shape[1]))
        self._call(
            losses.second_derivatives_from_scores,
            data,
            order,
            scores,
            float(damping),
            share,
            second_derivatives,
        )
        return second_derivatives


CPU = Device(np, read_only, np.asarray, CpuLosses, column_moments, CpuLayers)
