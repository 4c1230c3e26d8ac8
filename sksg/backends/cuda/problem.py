"""What any problem on the device has in common: its batches and its row orders."""

import cupy
import numpy as np

from sksg.backends.base.problem import MatrixProblem
from sksg.backends.cuda import random
from sksg.backends.cuda.device import CUDA
from sksg.core.problem import Array
from sksg.core.sampler import Sampler, is_long

_ENTRIES_PER_STEP = 2**22  # A guess at what keeps the device busy, until it is measured.


class CudaProblem(MatrixProblem):
    device = CUDA
    _uploaded: tuple[Array, Array] = (np.empty(0), np.empty(0))

    def least_batch(self) -> int:
        """Leave an epoch 256 steps, unless smaller batches already fill the device."""
        return max(32, super().least_batch(), min(self.n_rows // 256, int(_ENTRIES_PER_STEP / self.row_size)))

    def laps(self, rows: Array, count: int, sampler: Sampler) -> Array:
        if not is_long(len(rows)):
            return sampler.laps(rows, count)
        if self._uploaded[0] is not rows:
            self._uploaded = rows, cupy.asarray(self.check_rows(rows))
        return random.laps(self._uploaded[1], count, sampler)
