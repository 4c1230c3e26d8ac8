"""A linear model over a dense or CSR matrix on the device."""

from collections.abc import Callable

import cupy
import numpy as np

from sksg.backends.arrays.blockwise import MOST_CANCELLATION, BlockReader
from sksg.backends.arrays.large import BlockCurvature, BlockLinear
from sksg.backends.arrays.matrices import Csr, Matrix
from sksg.backends.base.costs import Speed
from sksg.backends.cuda import random
from sksg.backends.cuda.device import device_speed
from sksg.backends.cuda.problem import CudaProblem
from sksg.backends.cuda.sweeper import LinearSweeper
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.scaling import Units
from sksg.core.sweep import Sweep, SweepResult

_GLANCE = 64  # Rows, which show whether float32 will do for predictions.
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
    (height, width), zeros = X.shape, np.zeros(X.shape[1])
    order = cupy.arange(height, dtype=np.uint32)
    x = np.append(coef.T if isinstance(X, Csr) else coef, intercept)
    reader = BlockReader(X, order, NotImplemented, zeros, Units(zeros, np.ones(width)))
    single = X.precision == np.float32 and not _cancels(X.fetch(order[:: max(1, height // _GLANCE)]), coef)
    if single and bool(cupy.isfinite(found := reader.scores(x, order, len(coef))).all()):
        return found
    reader.use_float64()
    return found if bool(cupy.isfinite(found := reader.scores(x, order, len(coef))).all()) else None


def _cancels(rows: Array, coef: Array) -> bool:
    """Return whether a typical row's terms dwarf the spread of the scores, as a timestamp's do."""
    low, high = np.quantile(rows @ coef.T, [0.25, 0.75], axis=0)
    terms = np.sqrt(np.median(np.square(rows, dtype=np.float64) @ np.square(coef.T), axis=0))
    return not (terms <= MOST_CANCELLATION * (high - low)).all()
