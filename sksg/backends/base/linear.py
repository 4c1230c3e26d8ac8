"""A linear model's problem, in terms of a backend's `Reader`."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from sksg.backends.base.data import Data, Reader, Shape
from sksg.backends.base.problem import MatrixProblem, Objective
from sksg.backends.base.summed import ChunkedCurvature
from sksg.core.curvature import Curvature
from sksg.core.dataset import Dataset, HostRows
from sksg.core.problem import Array, can_keep_scores
from sksg.core.scaling import Moments, rounding_of
from sksg.core.sweep import Table


def origin_from(moments: Moments, sparse: bool) -> Array:
    """Return, for each column that lies far from zero, a value near its middle; else 0."""
    # Moving a sparse column's origin fills in its zeros, so that is kept for real offsets.
    return np.where(moments.mean**2 > (1e4 if sparse else 9) * moments.variance, moments.mean, 0.0)


def constant_columns(moments: Moments, bias: float, dtype: np.dtype) -> Array:
    """Return the columns that are a multiple of the intercept's, but for rounding."""
    return np.flatnonzero(moments.variance < np.square(moments.mean * (rounding_of(dtype) * bias)))


class LinearProblem(MatrixProblem):
    """Weights lie output by output for a dense matrix, and feature by feature for a sparse one."""

    reader: Reader

    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        super().__init__(dataset, objective, dataset.X.shape[1] * objective.n_outputs, objective.n_outputs)

    def mean_loss(self, x: Array, rows: Array | None = None) -> float:
        return self._evaluate(self.data, x, rows, with_gradient=False)[0]

    def loss_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        return self._evaluate(self.data, x, rows)[:2]

    def loss_gradient_and_variance(self, x: Array, rows: Array | None) -> tuple[float, Array, float]:
        loss, gradient, mean_square = self._evaluate(self.data, x, rows, norms=self.norms)
        count = self.n_rows if rows is None else len(rows)
        return loss, gradient, max(0.0, mean_square - gradient @ gradient) * count / max(1, count - 1)

    def hessian(self, x: Array, rows: Array | None = None) -> Callable[[Array], Array]:
        order = self.physical(rows)
        scores = self.device.xp.empty(len(order) * self._outputs)
        self._evaluate(self.data, x, rows, with_gradient=False, scores=scores)
        second_derivatives = self.losses.second_derivatives(self.data, order, scores, 0.0, 1 / len(order))
        return partial(self.hessian_product, order, second_derivatives)

    def hessian_product(self, order: Array, second_derivatives: Array, vector: Array) -> Array:
        """Multiply by the Hessian of these physical rows, L2 included."""
        self.evaluations += len(order)
        sums = self.reader.run(self.data, vector, order, second_derivatives=second_derivatives.ravel())
        return self.add_l2(sums.gradient, vector)

    def row_smoothness(self) -> Array:
        bounds = self._row_curvature * self._squared_norms
        return bounds if self._members is None else bounds[self._members]

    def smoothness(self, rows: Array | None = None) -> float:
        # Power iteration on X'CX, for one output.
        order, xp = self.physical(rows), self.device.xp
        gram = self.data._replace(shape=Shape(self._width, None), softmax=False)
        bounds = xp.asarray(np.full(self._height, self._row_curvature))[order]
        # A random mix of the rows, as a start, gives the same answer whatever the columns' signs.
        noise = xp.asarray(self._per_physical_row(np.random.default_rng(0).standard_normal(self.n_rows)))
        vector = self._evaluate(gram, np.zeros(self._width + 1), rows, slopes=-noise[order] * bounds)[1]
        bound = 0.0
        for _ in range(100):
            vector = self._evaluate(
                gram, vector / (np.linalg.norm(vector) or 1.0), rows, second_derivatives=bounds
            )[1]
            previous, bound = bound, float(np.linalg.norm(vector))
            if not bound > previous * 1.001:
                break
        return bound

    def parameter_scale(self) -> float:
        return self.target_size / (self._mean(self.norms) or 1.0) ** 0.5

    def amortising_batch(self) -> int:
        return int(np.ceil(self._width / self.row_size))

    def table(self, x: Array, entries: Array | None = None) -> Table:
        if not isinstance(entries, self.device.xp.ndarray) or entries.shape != (self._height, self._outputs):
            entries = self.device.xp.zeros((self._height, self._outputs))
            return Table(entries, self._evaluate(self.data, x, None, table=entries.ravel())[1])
        return Table(
            entries.copy(), self._evaluate(self.data, x, None, slopes=entries[self._order].ravel())[1]
        )

    def to_portable(self, x: Array) -> Array:
        """Saved order is feature by feature, then the intercepts: the order of sparse rows."""
        return x if self.sparse or self._outputs == 1 else self._transposed(x, self._outputs)

    def from_portable(self, saved: Array) -> Array:
        x = self.zeros()
        x[:] = saved if self.sparse or self._outputs == 1 else self._transposed(saved, self._width)
        return x

    def _transposed(self, x: Array, n_blocks: int) -> Array:
        weights = x[: self.n_penalised].reshape(n_blocks, -1)
        return np.concatenate([weights.T.ravel(), x[self.n_penalised :]])

    def _evaluate(
        self, data: Data, x: Array, rows: Array | None, with_gradient: bool = True, **arrays: Array
    ) -> tuple[float, Array, float]:
        """Return the means over `rows` of the loss, the gradient and the gradient's squared norm."""
        order = self.physical(rows)
        loss, gradient, squares = self.reader.run(data, x, order, with_gradient, **arrays)
        gradient *= 1 / len(order)
        self.evaluations += len(order)
        return loss / len(order), gradient, squares / len(order)

    @cached_property
    def column_statistics(self) -> Moments:
        """Those of a few dozen rows, or of all if it takes that to tell whether a column is constant."""
        rows = self._order[:: max(1, self.n_rows // 64)].copy()
        rough = self.device.column_moments(self.X, None, rows)
        unsure = len(rows) < self.n_rows and len(constant_columns(rough, self.data.bias, self.X.dtype))
        return self.device.column_moments(self.X, None, self._members, self.n_jobs) if unsure else rough

    @abstractmethod
    def curvature(self) -> Curvature: ...

    def on_host(self, count: float, least: int, share: float = 1.0) -> tuple[Dataset, Objective]:
        """Return `HostRows.spaced` of the rows, and what makes a problem of them."""
        return HostRows(self.dataset, self.device.take_rows).spaced(count, least, share), self.objective

    def far_origin(self) -> Array:
        return origin_from(self.column_statistics, self.sparse) if self.data.bias else np.zeros(self._width)

    def constant_columns(self) -> Array:
        if not self.data.bias:
            return np.empty(0, np.intp)
        return constant_columns(self.column_statistics, 1.0, self.X.dtype)

    def within_memory(self, curvature: Curvature) -> Curvature:
        """Return the curvature in a form whose memory does not grow as rows times outputs."""
        return curvature if can_keep_scores(self.n_rows, self._outputs) else ChunkedCurvature(self, curvature)

    def _measure_norms(self) -> Array:
        """Return each physical row's squared norm, with the intercept's feature."""
        raise NotImplementedError

    @cached_property
    def norms(self) -> Array:
        """Those norms, on the device."""
        return self._measure_norms()

    @cached_property
    def _squared_norms(self) -> Array:
        return self.device.get(self.norms)
