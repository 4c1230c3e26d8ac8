"""A linear model over a dense or CSR matrix on the device."""

from collections.abc import Callable

import cupy
import numpy as np

from sksg.backends.arrays.blockwise import BlockReader, distant_origin
from sksg.backends.arrays.large import BlockCurvature, BlockLinear
from sksg.backends.arrays.matrices import Matrix
from sksg.backends.base.costs import Speed
from sksg.backends.cuda import random
from sksg.backends.cuda.device import device_speed
from sksg.backends.cuda.moments import column_moments
from sksg.backends.cuda.problem import CudaProblem
from sksg.backends.cuda.sweeper import LinearSweeper
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.scaling import Units
from sksg.core.sweep import Sweep, SweepResult

_GLANCE = 64  # Rows, which show whether a column lies far from zero.
_LEAST_SAMPLE = 2**26  # Entries. A pass over fewer takes less time than the host does between two.


class CudaCurvature(BlockCurvature):
    @property
    def speed(self) -> Speed:  # type: ignore[override]
        return device_speed(cupy.cuda.Device().id)

    def sample(self, n_rows: int, size: int, sampler: Sampler) -> Array | None:
        return random.subset(n_rows, size, sampler) if size * self._X.row_size >= _LEAST_SAMPLE else None

    def _bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        return random.bernoulli_sample(probabilities, self._sampler)


class CudaLinear(CudaProblem, BlockLinear):
    curvature_class = CudaCurvature

    def _sweeper(self, sweep: Sweep, importances: Array) -> Callable[[Array, Array], SweepResult]:
        return LinearSweeper(self, sweep, importances)


@np.errstate(all="ignore")
def scores(X: Matrix, coef: Array, intercept: Array, n_jobs: int | None) -> Array | None:
    """Return `X @ coef.T + intercept`, or None if a score is not finite, as NaN or infinity in X makes it."""
    (height, width), sparse = X.shape, hasattr(X, "indptr")
    origin, order = np.zeros(width), cupy.arange(height, dtype=np.uint32)
    if X.precision == np.float32:
        origin = distant_origin(column_moments(X, None, order[:: max(1, height // _GLANCE)].copy()))
    reader = BlockReader(X, order, NotImplemented, origin, Units(-origin, np.ones(width)))
    return reader.finite_scores(np.append(coef.T if sparse else coef, intercept), order, len(coef))
