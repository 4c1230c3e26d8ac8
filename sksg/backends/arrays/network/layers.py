"""A network's shape, and its parameters as layers."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from sksg.core.problem import Array
from sksg.formulas.activations import LOGISTIC, RELU, TANH


class Layers(NamedTuple):
    weights: list[Array]
    """One per layer, with a line per input."""
    biases: list[Array]

    def flat(self) -> Array:
        """Return the parameter vector: all weights, then all biases."""
        return np.concatenate([part.ravel() for part in (*self.weights, *self.biases)])


class Architecture(NamedTuple):
    sizes: tuple[int, ...]
    """The features, the hidden layers and the outputs."""
    activation: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise(self.sizes))

    @property
    def n_weights(self) -> int:
        return sum(inputs * units for inputs, units in self.shapes)

    def split(self, x: Any) -> Layers:
        """Return views of a parameter vector."""
        ends = accumulate([*(inputs * units for inputs, units in self.shapes), *self.sizes[1:]], initial=0)
        parts, depth = [x[start:end] for start, end in pairwise(ends)], len(self.shapes)
        return Layers(
            [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=False)], parts[depth:]
        )

    def draw(self, x: Array, squared_norm: float, with_biases: bool, seed: int) -> None:
        """Fill `x` so that each hidden layer's input has about the variance that suits its activation.

        That is He's rule for relu and LeCun's for the others. The rows' mean `squared_norm` stands in
        for the first fan-in, which makes it hold for sparse and one-hot data too.
        """
        rng, layers = np.random.default_rng(seed), self.split(x)
        gain = {RELU: 2.0, TANH: 1.0, LOGISTIC: 16.0}[self.activation]
        for k, (weights, biases) in enumerate(zip(*layers, strict=True)):
            # Under a huge fan-in, most of the first layer's weights only ever meet the penalty.
            fan_in = len(weights) if k else max(squared_norm, len(weights) / 100)
            variance = (1 / 4 if k == len(layers.weights) - 1 else gain / (1 if k else 2)) / fan_in
            weights[:] = rng.random(weights.shape, np.float32)  # The same numbers in either precision.
            weights -= 0.5
            weights *= (12 * variance) ** 0.5
            if with_biases and k < len(layers.weights) - 1:
                biases[:] = rng.uniform(-0.3, 0.3, len(biases))
                # Logistic units are near 1/2, which would shift the next layer's input.
                biases -= weights.sum(axis=0) / 2 if k and self.activation == LOGISTIC else 0
