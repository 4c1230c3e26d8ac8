"""Forward and backward passes over a batch of rows."""

from typing import Any

import numpy as np

from sksg.backends.arrays.network.layers import Architecture, Layers
from sksg.backends.base.data import Data, Device
from sksg.core.problem import Array
from sksg.core.scaling import Units
from sksg.formulas.activations import pulled_back, second_over_first_derivative


class Passes:
    """Holds one batch's values and slopes at a time, so a step allocates nothing."""

    def __init__(self, device: Device, X: Any, units: Units | None, shape: Architecture, dtype: Any) -> None:
        self._xp, self._shape, self._dtype, self._sparse = device.xp, shape, dtype, hasattr(X, "indptr")
        self.kernels = device.layer_kernels(X, units, shape.sizes[-1])
        self._widths = shape.sizes[self._sparse :]
        self.block = min(max(device.block[0] // max(self._widths), 32), device.block[1])
        """The rows of a batch, where any number would do."""
        self._count, self._space = 0, [device.xp.empty((0, 0))]
        # Sparse rows are read without their centres, which shift the first layer's biases instead.
        centred = np.flatnonzero(units.centre) if units and self._sparse else np.empty(0, int)
        shifts = units.centre[centred] * units.factor[centred] if units else np.empty(0)
        self._centred, self._shifts = self._xp.asarray(centred), self._xp.asarray(shifts, dtype)

    def forward(self, layers: Layers, rows: Array) -> Array:
        """Return the scores, less the last biases."""
        self._resize(len(rows))
        values, self._rows, dot = self._values, rows, self._xp.dot
        if not self._sparse:
            self.kernels.gather(rows, self._inputs)
        self._first_product(layers.weights[0], values[0])
        for k in range(1, len(values)):
            self.kernels.activate(self._shape.activation, values[k - 1], layers.biases[k - 1])
            dot(values[k - 1], layers.weights[k], values[k])
        return values[-1]

    def backward(self, layers: Layers, gradient: Layers) -> None:
        """Set `gradient`, from the slopes that have replaced the scores. The last biases' are left alone."""
        values, slopes, dot = self._values, self._slopes, self._xp.dot
        for k in range(len(values) - 1, 0, -1):
            dot(values[k - 1].T, slopes[k], gradient.weights[k])
            dot(slopes[k], layers.weights[k].T, slopes[k - 1])
            self.kernels.pull_back(
                self._shape.activation, values[k - 1], slopes[k - 1], gradient.biases[k - 1]
            )
        self._first_gradient(slopes[0], gradient.weights[0])

    def squared_norms(self, input_norms: Array, bias: float) -> Any:
        """After `backward`, return each row's squared gradient norm. `input_norms` includes `bias`."""
        inputs = [input_norms, *((h * h).sum(axis=1) + bias for h in self._values[:-1])]
        return sum(
            norms * (slopes * slopes).sum(axis=1) for norms, slopes in zip(inputs, self._slopes, strict=True)
        )

    def hessian_product(
        self, data: Data, layers: Layers, second_derivatives: Array, move: Layers, product: Layers
    ) -> None:
        """After `backward`, differentiate both passes along `move` (Pearlmutter, 1994)."""
        kind, values, slopes = self._shape.activation, self._values, self._slopes
        changes = [self._xp.empty(values[0].shape, self._dtype)]
        self._first_product(move.weights[0], changes[0])
        changes[0] += move.biases[0]
        for k in range(1, len(values)):
            below = pulled_back(kind, values[k - 1], changes[-1])
            changes.append(below @ layers.weights[k] + values[k - 1] @ move.weights[k] + move.biases[k])
        change = second_derivatives * changes[-1]
        if data.softmax:
            change -= second_derivatives * (
                change.sum(axis=1, keepdims=True) / (second_derivatives.sum(axis=1, keepdims=True) + 1e-300)
            )
        change = change.astype(self._dtype)
        for k in range(len(values) - 1, 0, -1):
            h = values[k - 1]
            product.biases[k][...] = change.sum(axis=0)
            product.weights[k][...] = h.T @ change + pulled_back(kind, h, changes[k - 1]).T @ slopes[k]
            change = pulled_back(kind, h, change @ layers.weights[k].T + slopes[k] @ move.weights[k].T)
            change += slopes[k - 1] * second_over_first_derivative(kind, h) * changes[k - 1]
        product.biases[0][...] = change.sum(axis=0)
        self._first_gradient(change, product.weights[0])

    def _first_product(self, weights: Array, out: Array) -> None:
        if not self._sparse:
            self._xp.dot(self._inputs, weights, out)
            return
        self.kernels.sparse_product(self._rows, weights, out)
        if len(self._centred):
            out -= self._shifts @ weights[self._centred]

    def _first_gradient(self, slopes: Array, out: Array) -> None:
        if not self._sparse:
            self._xp.dot(self._inputs.T, slopes, out)
            return
        out.fill(0)
        self.kernels.sparse_add(self._rows, slopes, out)
        if len(self._centred):
            out[self._centred] -= self._shifts[:, None] * slopes.sum(axis=0)

    def _resize(self, count: int) -> None:
        if count == self._count:
            return
        if count > len(self._space[0]):
            widths = (*self._widths, *self._shape.sizes[1:-1])
            self._space = [self._xp.empty((count, width), self._dtype) for width in widths]
        parts, depth, self._count = [part[:count] for part in self._space], len(self._widths), count
        self._inputs, self._values = parts[0], parts[not self._sparse : depth]
        self._slopes = [*parts[depth:], self._values[-1]]


def scores(device: Device, X: Any, layers: Layers, shape: Architecture) -> Array:
    """Return a network's scores in float64, a block of rows at a time."""
    xp, n = device.xp, X.shape[0]
    layers = Layers(*([xp.asarray(part) for part in parts] for parts in layers))
    passes, out = Passes(device, X, None, shape, np.float64), xp.empty((n, shape.sizes[-1]))
    for start in range(0, n, passes.block):
        rows = xp.arange(start, min(start + passes.block, n), dtype=np.uint32)
        out[start : start + len(rows)] = passes.forward(layers, rows) + layers.biases[-1]
    return out
