"""A linear model over a dense or CSR matrix in memory."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sksg.backends.cpu import bending, passes
from sksg.backends.cpu.duals import DualSweeper
from sksg.backends.cpu.hessian import LinearCurvature
from sksg.backends.cpu.model import Data
from sksg.backends.cpu.online.epochs import OnlineSweeper
from sksg.backends.cpu.reader import EMPTY, Reader
from sksg.backends.cpu.rows import aligned_zeros, as_rows, row_buffer, row_size
from sksg.backends.cpu.stepping import Rule
from sksg.backends.cpu.sweeper import sweeper
from sksg.backends.cpu.threads import Pieces, piece_length, share_out
from sksg.backends.cpu.weights import Shape
from sksg.curvature import Curvature
from sksg.formulas import losses
from sksg.jit import read_only
from sksg.problem import Anchored, Array, Ascent, Problem, Recursive, Sweep, Swept, Table
from sksg.sample import Sample
from sksg.scaling import Units

_FAR = 100
_BYTES_AHEAD = 8192  # Enough to cover the wait for memory, and well within the first-level cache.


class LinearProblem(Problem):
    """The objective of a linear model. `sample.X` is read through `units`, never copied."""

    def __init__(
        self,
        sample: Sample,
        *,
        n_outputs: int,
        loss: losses.Loss,
        loss_parameters: Array,
        l1: float,
        l2: float,
        fit_intercept: bool,
        units: Units | None = None,
        n_jobs: int | None = None,
    ) -> None:
        X, self._members = sample.X, sample.members
        self._height, self._width = X.shape
        self._order = sample.rows
        n_weights = self._width * n_outputs
        super().__init__(
            n_rows=len(self._order),
            n_parameters=n_weights + n_outputs,
            n_penalised=n_weights,
            loss=loss,
            l1=l1,
            l2=l2,
        )
        self._outputs, self.n_jobs = n_outputs, n_jobs
        self._sparse = not isinstance(X, np.ndarray)
        self.row_size = row_size(X)
        self.has_labels = loss.name in losses.MARGIN_LOSSES or sample.targets.shape[1] < n_outputs
        self.X, self.units = X, units
        # Moving the centre to the intercept cancels digits: as many as it is deviations from zero.
        movable = units is None or np.abs(units.centre * units.factor).max() < _FAR
        rows = as_rows(X, None if movable else units)
        self.reader = Reader(rows, self.row_size, n_jobs, units if movable else None)
        self._row_work = self.reader.row_work(n_outputs)
        self.data = Data(
            loss.code,
            rows,
            Shape(self._width, n_outputs if n_outputs > 1 else None),
            read_only(sample.targets),
            read_only(EMPTY if sample.weights is None else sample.weights),
            read_only(loss_parameters),
            float(fit_intercept),
            ahead=min(max(4, int(_BYTES_AHEAD / (self.row_size * X.dtype.itemsize))), 10),
        )

    def zeros(self) -> Array:
        return aligned_zeros(self.n_parameters)

    def mean_loss(self, x: Array, rows: Array | None = None) -> float:
        return self._evaluate(self.data, x, rows, with_gradient=False)[0]

    def loss_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        return self._evaluate(self.data, x, rows)[:2]

    def loss_gradient_and_variance(self, x: Array, rows: Array | None) -> tuple[float, Array, float]:
        loss, gradient, mean_square = self._evaluate(self.data, x, rows, norms=self._squared_norms)
        count = self.n_rows if rows is None else len(rows)
        return loss, gradient, max(0.0, mean_square - gradient @ gradient) * count / max(1, count - 1)

    def hessian(self, x: Array, rows: Array | None = None) -> Callable[[Array], Array]:
        order = self.physical(rows)
        bends = np.empty((len(order), self._outputs))
        self._evaluate(self.data, x, rows, with_gradient=False, scores=bends.ravel())
        bending.bends_from_scores(self.data, order, bends.ravel(), 0.0, 1 / len(order), bends)

        def product(vector: Array) -> Array:
            self.evaluations += len(order)
            return self.add_l2(
                self.reader.run(self.data, vector, order, bends=bends.ravel()).gradient, vector
            )

        return product

    def curvature(self) -> Curvature:
        return LinearCurvature(self)

    def baseline(self) -> float:
        # At zero every class has the same loss, so one row tells.
        alike = self.loss.name in losses.MARGIN_LOSSES
        data = self.data._replace(weights=read_only(EMPTY)) if alike else self.data
        order = self._order[:1] if alike else self._order
        return passes.loss_at_zero(data, order, np.empty(self._outputs)) / len(order)

    def row_smoothness(self) -> Array:
        bounds = self._row_curvature * self._squared_norms
        return bounds if self._members is None else bounds[self._members]

    def smoothness(self, rows: Array | None = None) -> float:
        # Power iteration on X'CX, whose product with v is the gradient of least squares towards 0.
        gram = self.data._replace(
            shape=Shape(self._width, None),
            targets=read_only(np.zeros((self._height, 1))),
            weights=read_only(np.full(self._height, self._row_curvature)),
            loss=losses.SQUARED_ERROR,
        )
        # A random mix of the rows, as a start, gives the same answer whatever the columns' signs.
        noise = read_only(
            self._per_physical_row(np.random.default_rng(0).standard_normal(self.n_rows))[:, None]
        )
        vector, bound = self._evaluate(gram._replace(targets=noise), np.zeros(self._width + 1), rows)[1], 0.0
        for _ in range(100):
            vector = self._evaluate(gram, vector / (np.linalg.norm(vector) or 1.0), rows)[1]
            previous, bound = bound, float(np.linalg.norm(vector))
            if not bound > previous * 1.001:
                break
        return bound

    def parameter_scale(self) -> float:
        return self.target_size / (self._mean(self._squared_norms) or 1.0) ** 0.5

    def amortising_batch(self) -> int:
        return int(np.ceil(self._width / self.row_size))

    def table(self, x: Array, entries: Array | None = None) -> Table:
        if entries is None or entries.shape != (self._height, self._outputs):
            entries = np.zeros((self._height, self._outputs))
            return Table(entries, self._evaluate(self.data, x, None, table=entries.ravel())[1])
        given = self.data._replace(targets=read_only(entries), weights=read_only(EMPTY), loss=losses.LINEAR)
        return Table(entries.copy(), self._evaluate(given, x, None)[1])

    def sweeper(self, sweep: Sweep) -> Callable[[Array, Array], Swept]:
        x, update, memory, size, estimate, average, boost, length = sweep
        if length and (estimate or update.idle != "decays"):
            raise ValueError("A Length rule needs plain gradients, and an update that decays.")
        mean, total = estimate.mean if estimate else None, average.total if average else None
        self._check_vectors(x, memory.a, memory.b, mean, total)
        boosts, rule = self._per_physical_row(boost), Rule(self.l1, self.l2, self.n_rows)
        run = sweeper(self._standard, sweep, boosts, rule, self._row_work, lambda: self._rarity)
        cost = 2 if isinstance(estimate, Anchored | Recursive) else 1

        def checked(order: Array, steps: Array) -> Swept:
            if not len(order) or len(steps) not in (1, -(-len(order) // size)):
                raise ValueError("A sweep needs rows, and one step size per batch or one for all.")
            swept = run(self.physical(order), np.ascontiguousarray(steps, np.float64))
            self.evaluations += cost * swept.rows + swept.trial_rows
            return swept

        return checked

    def dual_sweeper(self, x: Array) -> Callable[[Array], Ascent]:
        self._check_vectors(x)
        run = DualSweeper(
            self._standard, x, self._squared_norms, self.l2, self._order, self._row_work, self.target_size
        )

        def checked(order: Array) -> Ascent:
            ascent = run(self.physical(order))
            self.evaluations += ascent.rows
            return ascent

        return checked

    def online_sweeper(
        self, x: Array, rate: float, memory: float, state: dict[str, Any]
    ) -> Callable[[Array], float]:
        return OnlineSweeper(self, x, rate, memory, state)

    def _check_vectors(self, *vectors: Array | None) -> None:
        for vector in vectors:
            if vector is not None and (vector.shape != (self.n_parameters,) or vector.dtype != np.float64):
                raise ValueError(f"A parameter vector must hold {self.n_parameters} float64 numbers.")

    def to_portable(self, x: Array) -> Array:
        """Saved order is feature by feature, then the intercepts: the order of sparse rows."""
        return x if self._sparse or self._outputs == 1 else self._transposed(x, self._outputs)

    def from_portable(self, saved: Array) -> Array:
        x = self.zeros()
        x[:] = saved if self._sparse or self._outputs == 1 else self._transposed(saved, self._width)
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
    def _standard(self) -> Data:
        """The data with each entry read in standard units, as single steps need it."""
        return self.data._replace(rows=as_rows(self.X, self.units))

    def physical(self, rows: Array | None) -> Array:
        """Return the places in X of rows of the sample."""
        if rows is None:
            return self._order
        rows = np.ascontiguousarray(rows, np.uint32)
        # Kernels do not check bounds, and row numbers can come from a user's solver.
        if len(rows) and rows[rows.argmax()] >= self.n_rows:
            raise IndexError(f"Row numbers must be from 0 to {self.n_rows - 1}.")
        return rows if self._members is None else self._members[rows]

    def _per_physical_row(self, values: Array | None) -> Array:
        if values is None or self._members is None:
            return EMPTY if values is None else values
        spread = np.zeros(self._height)
        spread[self._members] = values
        return spread

    def _buffer(self) -> Any:
        return row_buffer(self._standard.rows, self._width, self._outputs)

    def _mean(self, per_row: Array) -> float:
        """Return the weighted mean over the sample."""
        weights = self.data.weights
        weighted = per_row * weights if len(weights) else per_row
        return float((weighted if self._members is None else weighted[self._members]).sum()) / self.n_rows

    @cached_property
    def _squared_norms(self) -> Array:
        norms = np.zeros(self._height)

        def task(pieces: Pieces) -> None:
            buffer = self._buffer()
            for start, end in pieces:
                passes.squared_norms(
                    self._standard.rows, buffer, self._order[start:end], self.data.bias, norms
                )

        share_out(task, self.n_rows, self.row_size, self.n_jobs)
        return norms

    @cached_property
    def _rarity(self) -> Array:
        """Per feature, the inverse of the share of rows that have it, or 0 if none has."""
        counts, buffer, length = np.zeros(self._width), self._buffer(), piece_length(self.row_size)
        for start in range(0, self.n_rows, length):
            passes.count_columns(self._standard.rows, buffer, self._order[start : start + length], counts)
        return np.divide(self.n_rows, counts, out=counts, where=counts > 0)

    @cached_property
    def target_size(self) -> float:
        """How large scores have to be."""
        if self.has_labels or self.loss.log_link:
            return 1.0
        return self._mean(np.square(self.data.targets).mean(axis=1)) ** 0.5 or 1.0

    @cached_property
    def _row_curvature(self) -> Array | float:
        """A bound on the second derivative of each row's weighted loss; an estimate where none exists."""
        curvature: Array | float = self.loss.curvature
        if self.loss.code == losses.POISSON:
            # The second derivative is the predicted mean, which goes from 1 to about the target.
            counts = self.data.targets.max(axis=1)
            curvature = np.maximum(counts, max(1.0, self._mean(counts)))
        elif not self.loss.smooth:
            curvature /= self.target_size
        return curvature * self.data.weights if len(self.data.weights) else curvature
