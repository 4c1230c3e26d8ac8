"""A network's objective. Parameters and arithmetic have the precision that the objective asks for."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from sksg.backends.arrays.network.layers import Architecture, Layers
from sksg.backends.arrays.network.passes import Passes
from sksg.backends.base.linear import LinearProblem
from sksg.backends.base.problem import MatrixProblem, Objective
from sksg.core.dataset import Dataset
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.core.sweep import Table

_SHARPENING = 2  # Training raises the curvature above that of the random start.


class NetworkProblem(MatrixProblem):
    linear: ClassVar[type[LinearProblem]]
    """The linear problem on the same device, which measures the rows."""

    def __init__(self, dataset: Dataset, objective: Objective, shape: Architecture, dtype: type) -> None:
        super().__init__(dataset, objective, shape.n_weights, sum(shape.sizes[1:]))
        self.shape, self.dtype, self._objective, self.is_linear = shape, dtype, objective, False
        self.passes = Passes(self.device, self.X, self.units, shape, dtype)
        self._nothing = self.device.xp.empty(0)

    def start(self, seed: int) -> Array:
        x = self.zeros()
        self.shape.draw(x, self._typical_norm, bool(self.data.bias), seed)
        return x

    def learn(
        self,
        layers: Layers,
        rows: Array,
        importances: Array,
        share: float,
        loss: Array,
        gradient: Layers | None,
    ) -> None:
        """Add `share` of the rows' losses to `loss[0]`, and set `gradient` to that share of theirs."""
        scores = self.passes.forward(layers, rows)
        sums = gradient.biases[-1] if gradient else layers.biases[-1][:0]
        self.passes.kernels.to_slopes(
            self.data, rows, scores, layers.biases[-1], importances, share, loss, sums
        )
        if gradient:
            self.passes.backward(layers, gradient)
            for biases in () if self.data.bias else gradient.biases:
                biases.fill(0)

    def mean_loss(self, x: Array, rows: Array | None = None) -> float:
        layers, loss, count = self._layers(x), self.device.xp.zeros(1), self._count(rows)
        for block in self._blocks(rows):
            self.learn(layers, block, self._nothing, 1 / count, loss, None)
        return float(loss[0])

    def loss_and_gradient(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        return self._summed(self._layers(x), rows, lambda block, part: None)

    def loss_gradient_and_variance(self, x: Array, rows: Array | None) -> tuple[float, Array, float]:
        norms, count = [], self._count(rows)
        loss, gradient = self._summed(
            self._layers(x), rows, lambda block, _: norms.append(self._row_norms(block).sum())
        )
        spread = count * float(sum(norms)) - float(gradient @ gradient)
        return loss, gradient, max(0.0, spread) * count / max(1, count - 1)

    def hessian(self, x: Array, rows: Array | None = None) -> Callable[[Array], Array]:
        layers, share = self._layers(x.copy()), 1 / self._count(rows)

        def second_derivatives_of(block: Array) -> Array:
            scores = (self.passes.forward(layers, block) + layers.biases[-1]).astype(np.float64)
            return self.losses.second_derivatives(self.data, block, scores.ravel(), 0.0, share)

        second_derivatives = [second_derivatives_of(block) for block in self._blocks(rows)]

        def product(vector: Array) -> Array:
            move, coming = self._layers(vector), iter(second_derivatives)
            total = self._summed(
                layers,
                rows,
                lambda _, part: self.passes.hessian_product(self.data, layers, next(coming), move, part),
            )[1]
            total[self.n_penalised :] *= self.data.bias
            return self.add_l2(total, vector)

        return product

    def row_smoothness(self) -> Array:
        """The loss's curvature times the squared gradient of a mix of the scores, at a random start."""
        layers, xp, norms = self._layers(self._probe), self.device.xp, []
        scratch = self._layers(self.zeros())
        mix = np.random.default_rng(0).choice([-1, 1], self._outputs) / self._outputs**0.5
        for block in self._blocks(None):
            self.passes.forward(layers, block)[...] = xp.asarray(mix, self.dtype)
            self.passes.backward(layers, scratch)
            norms.append(self.device.get(self._row_norms(block)))
        curvature = np.broadcast_to(self._row_curvature, self._height)[self.dataset.rows]
        return _SHARPENING * curvature * np.concatenate(norms)

    def smoothness(self, rows: Array | None = None) -> float:
        """The inputs' own share in their strongest direction, or a hidden layer's, of the rows' bounds."""
        inputs = self._inputs.smoothness(rows) / (float(self._inputs.row_smoothness().mean()) or 1.0)
        # Units that are never negative all rise together.
        return float(self.row_smoothness().mean()) * max(inputs, 0.5)

    def parameter_scale(self) -> float:
        size = 1.0 if self.units else self.target_size  # In standard units, a chunk's own says nothing.
        size *= min(1.0, self.n_rows / 16)  # A step from very few rows is mostly noise.
        return 0.4 * size**0.5 / math.sqrt(max(self._typical_norm, *self.shape.sizes[1:-1], 16))

    def amortising_batch(self) -> int:
        work = self.n_parameters - (self._width - self.row_size) * self.shape.sizes[1]
        return min(math.ceil(self.n_parameters / work), 256)

    def least_batch(self) -> int:
        return max(min(self.n_rows // 50, 200), 16, self.amortising_batch())

    def table(self, x: Array, entries: Array | None = None) -> Table:
        """The entries depend on the batch size, so the sweeper fills in this holder."""
        holder = np.empty(1, object)
        holder[0] = None if entries is None else entries[0]
        return Table(holder, self.zeros())

    def _layers(self, x: Array) -> Layers:
        return self.shape.split(
            self.device.xp.asarray(np.ascontiguousarray(x).reshape(self.n_parameters), self.dtype)
        )

    def _count(self, rows: Array | None) -> int:
        return self.n_rows if rows is None else len(rows)

    def _blocks(self, rows: Array | None) -> Iterator[Array]:
        order, size = self.physical(rows), self.passes.block
        self.evaluations += len(order)
        return (order[start : start + size] for start in range(0, len(order), size))

    def _summed(
        self, layers: Layers, rows: Array | None, after: Callable[[Array, Layers], None]
    ) -> tuple[float, Array]:
        """Return the mean loss, and the sum of the blocks' gradients as `after` leaves them."""
        xp, share = self.device.xp, 1 / self._count(rows)
        loss, total, part = xp.zeros(1), *(xp.zeros(self.n_parameters, self.dtype) for _ in range(2))
        gradient = self.shape.split(part)
        for block in self._blocks(rows):
            self.learn(layers, block, self._nothing, share, loss, gradient)
            after(block, gradient)
            total += part
        return float(loss[0]), self.device.get(total)

    def _row_norms(self, block: Array) -> Array:
        return self.passes.squared_norms(self._inputs.norms[block], self.data.bias)

    @cached_property
    def _inputs(self) -> LinearProblem:
        return self.linear(self.dataset, self._objective)

    @cached_property
    def _typical_norm(self) -> float:
        """The rows' mean squared norm, from a sample."""
        rows = np.sort(self.dataset.rows[Sampler(0).subset(self.n_rows, 2000)])
        few = self.linear(Dataset(self.X, self.dataset.targets, None, rows), self._objective)
        # A single row is its own centre, and says nothing.
        return float(few.norms.sum()) / len(rows) if len(rows) > 1 else self.row_size

    @cached_property
    def _probe(self) -> Array:
        return self.start(0)
