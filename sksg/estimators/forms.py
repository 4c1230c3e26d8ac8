"""The two forms of model, linear and network: their fitted attributes, and those in standard units."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config

from sksg.backends import Architecture, Backend, Layers, Objective, on_host
from sksg.core.dataset import Dataset
from sksg.core.problem import Array, Problem
from sksg.core.scaling import Scaler
from sksg.estimators.progress import Progress
from sksg.inputs.arrays import as_floats

MAX_WEIGHTS = 2**30

Model = tuple[Any, Any]
"""Weights and intercepts in the user's units: two arrays, or for a network two lists of them."""


@dataclass
class LinearForm:
    n_outputs: int
    n_features: int

    attributes: ClassVar[tuple[str, str]] = "coef_", "intercept_"

    def problem(self, backend: Backend, dataset: Dataset, objective: Objective) -> Problem:
        return backend.linear(dataset, objective)

    def to_user(self, scaler: Scaler, x: Array) -> Model:
        return scaler.to_user(x, self.n_outputs)

    @staticmethod
    def from_user(scaler: Scaler, model: Model) -> Array:
        return scaler.from_user(*model)

    def carried_over(self, x: Array, earlier: Progress, new: Scaler, streaming: bool) -> Array:
        return new.carried_over(x, earlier.scaler, self.n_outputs, streaming)

    def checked(self, model: Model, names: tuple[str, str], fit_intercept: bool) -> Model:
        """A missing half is zero."""
        shape, (coef, intercept) = (self.n_outputs, self.n_features), model
        coef = np.zeros(shape) if coef is None else _block(coef, shape, names[0])
        intercept = np.zeros(shape[0]) if intercept is None else _block(intercept, shape[:1], names[1])
        return coef, intercept * bool(fit_intercept)


@dataclass
class NetworkForm:
    shape: Architecture
    dtype: type = np.float64

    attributes: ClassVar[tuple[str, str]] = "coefs_", "intercepts_"

    def __post_init__(self) -> None:
        if self.shape.n_weights > MAX_WEIGHTS:
            raise ValueError(
                f"hidden_layer_sizes makes {self.shape.n_weights:,} parameters; the limit is {MAX_WEIGHTS:,}."
            )

    @property
    def n_outputs(self) -> int:
        return self.shape.sizes[-1]

    def problem(self, backend: Backend, dataset: Dataset, objective: Objective) -> Problem:
        return backend.network(dataset, objective, self.shape, self.dtype)

    def to_user(self, scaler: Scaler, x: Array) -> Model:
        weights, biases = self.shape.split(x.astype(np.float64))
        for k, own in _ends(scaler):
            own.unscale(weights[k].T, biases[k])
        return weights, biases

    @staticmethod
    def from_user(scaler: Scaler, model: Model) -> Array:
        weights, biases = map(list, model)
        for k, own in _ends(scaler):
            x, units = own.from_user(weights[k].T, biases[k]), len(biases[k])
            weights[k], biases[k] = x[:-units], x[-units:]
        return Layers(weights, biases).flat()

    def carried_over(self, x: Array, earlier: Progress, new: Scaler, streaming: bool) -> Array:
        """Keep the predictions. A young stream keeps its weights, or its units would swamp their start."""
        old = earlier.scaler
        if new.same_units(old) or (streaming and earlier.young and old.features and new.features):
            return x
        return self.from_user(new, self.to_user(old, x))

    def checked(self, model: Model, names: tuple[str, str], fit_intercept: bool) -> Model:
        """Missing intercepts are zero."""
        weights, biases = model
        biases = [np.zeros(units) for units in self.shape.sizes[1:]] if biases is None else biases
        checked = []
        for parts, name, shapes in zip(
            (weights, biases),
            names,
            (self.shape.shapes, [(units,) for units in self.shape.sizes[1:]]),
            strict=True,
        ):
            if not isinstance(parts, list | tuple) or [np.shape(part) for part in parts] != shapes:
                raise ValueError(
                    f"{name} must be a list of arrays of the shapes {shapes}, by X, y and hidden_layer_sizes."
                )
            checked.append([as_floats(part, name) for part in parts])
        if not any(part.any() for part in checked[0]):
            raise ValueError(f"{names[0]} is all zeros, from which no hidden unit can learn.")
        return checked[0], [part * bool(fit_intercept) for part in checked[1]]


Form = LinearForm | NetworkForm


def same_model(first: Model, second: Model) -> bool:
    """Return whether they differ by rounding at most."""
    parts = ([*model[0], *model[1]] if isinstance(model[0], list) else model for model in (first, second))
    return all(
        np.array_equal(a, b) or np.allclose(a, b, rtol=1e-14, atol=0) for a, b in zip(*parts, strict=True)
    )


def snapshot(model: Model) -> list[bytes] | None:
    """Return a linear model's bytes, which tell much sooner than `same_model` that it is untouched."""
    plain = all(type(part) is np.ndarray and part.dtype == np.float64 for part in model)
    return [part.T.tobytes() for part in model] if plain else None


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values


def as_sparse(values: Array) -> Any:
    return (sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix)(values)


def _ends(scaler: Scaler) -> tuple[tuple[int, Scaler], ...]:
    """The features' units bear on the first layer, and the target's on the last."""
    return (0, replace(scaler, target_moments=None)), (-1, replace(scaler, feature_moments=None))


def _block(values: Any, shape: tuple[int, ...], name: str) -> Array:
    """Return `values` in this shape, which it may lack only by axes of length 1."""
    block = as_floats(np.atleast_1d(dense(on_host(values))), name)
    if block.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} has shape {block.shape}, which does not match the data: expected {shape}.")
    return block.reshape(shape)
