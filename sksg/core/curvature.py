"""A linear model's problem as a second-order solver sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from sksg.core.algebra import TINY, Operator
from sksg.core.sampler import Sampler

Array = np.ndarray

_STILL_DESCENDS = 1.5  # A gradient step descends while the curvature is below twice the assumed.


class Detail(IntEnum):
    """How much of the Hessian is held as numbers."""

    DIAGONAL = 0
    BLOCKS = 1
    """One matrix per output."""
    MATRIX = 2


class Evaluation(NamedTuple):
    """A point, its mean loss, the gradient of that plus L2, and what the backend kept of the pass."""

    x: Array
    loss: float
    gradient: Array
    scores: Any


class Diagonal(NamedTuple):
    """Per output and feature, the mean and the scatter about it, with curvature as the rows' weights."""

    mean: Array
    scatter: Array
    weight: Array
    """Per output, the curvature of the intercept."""


class Quadratic(Protocol):
    """A Hessian over some coordinates, L2 included, as the L1 solver needs it."""

    diagonal: Array

    def product(self, vector: Array, among: Array | None = None) -> Array:
        """Multiply by the Hessian, or by its part over the coordinates numbered in `among`."""

    def descend(self, y: Array, gradient: Array, l1: Array, n_sweeps: int) -> None:
        """Improve `y` by coordinate descent, given the model's gradient there."""

    def as_matrix(self) -> Array | None:
        """Return its entries, if they cost no more than a few dozen products."""


@dataclass(eq=False)
class Curvature(ABC):
    """Losses and second derivatives over the rows that were last chosen with `use`.

    Matrices leave L2 out. Their coordinates go output by output, each with its weights and then its
    intercept, for features less `shift`. That keeps a large offset from swamping the other digits.
    """

    n_outputs: int
    shift: Array
    coupled: bool
    """Whether adding one number to all of a row's scores changes nothing, as under softmax."""
    target_size: float
    constant: Array
    """The features that repeat the intercept. Their gradient is rounding, so no step moves their weights."""
    smoothing: float = 0.0
    """The width over which a loss's kinks are rounded off (its Moreau envelope)."""

    @abstractmethod
    def split(self, vector: Array) -> tuple[Array, Array]:
        """Return views of a parameter vector: its weights, a line per output, and its intercepts."""

    def joined(self, weights: Array, intercepts: Array) -> Array:
        """Undo `split`."""
        vector = np.empty(weights.size + len(intercepts))
        for part, values in zip(self.split(vector), (weights, intercepts), strict=True):
            part[:] = values
        return vector

    @abstractmethod
    def use(self, rows: Array | None) -> None:
        """Choose the rows."""

    def sample(self, n_rows: int, size: int, sampler: Sampler) -> Array | None:
        """Draw rows for `use`, or return None if a step on so few would save no time."""
        return np.sort(sampler.subset(n_rows, size))

    def pooled(self, fit: Callable[[Any], Array]) -> Array | None:
        """If the rows lie in blocks, return the mean of what `fit` gives for each block's own problem."""
        return None

    @abstractmethod
    def at(self, x: Array) -> Evaluation:
        """Evaluate, in one pass."""

    @abstractmethod
    def along(self, start: Evaluation, end: Evaluation, t: float) -> tuple[float, float]:
        """Return the mean loss at `start + t * (end - start)` and its derivative in `t`, without a pass."""

    @abstractmethod
    def unsmoothed(self, evaluation: Evaluation) -> tuple[float, float]:
        """Return the mean loss with its kinks, and the duality gap that smoothing leaves."""

    @abstractmethod
    def measure(self, evaluation: Evaluation, damping: float) -> None:
        """Take the second derivatives that the methods below work with.

        Each is raised to `damping * slope^2 / (2 loss)`, which bounds the steps of rows that
        lie where their loss is nearly straight.
        """

    @abstractmethod
    def total(self) -> float:
        """Return the mean of those second derivatives over the rows, summed over the outputs."""

    @abstractmethod
    def dispersion(self, evaluation: Evaluation, observation: float) -> tuple[float, float]:
        """Return the means of the squared slopes and of the second derivatives. Their ratio measures noise.

        `observation` is the weight of one independent observation, if a heavier row stands for several.
        """

    @abstractmethod
    def noise(self) -> Array:
        """Return a random gradient whose covariance is the loss's Hessian over the number of rows."""

    @abstractmethod
    def drift(self, evaluation: Evaluation) -> float:
        """Return the largest factor by which the last `matrix` can overstate the Hessian here."""

    @abstractmethod
    def cost(self, detail: Detail | None = None) -> float:
        """Estimate the seconds for building this much of the Hessian, or for one pass, from sizes alone."""

    @abstractmethod
    def is_exact(self) -> bool:
        """Return whether `matrix` uses all the rows, because drawing some would save little."""

    @abstractmethod
    def product(self, vector: Array) -> Array:
        """Multiply a parameter vector by the Hessian, L2 included."""

    @abstractmethod
    def diagonal(self) -> Diagonal: ...

    @abstractmethod
    def blocks(self) -> Array: ...

    @abstractmethod
    def matrix(self, every_row: bool = False) -> Array: ...

    def restricted(self, outputs: Array, features: Array, diagonal: Array) -> Quadratic:
        """Return the Hessian over these coordinates. The feature after the last is the intercept.

        `diagonal` is theirs as of an earlier evaluation.
        """
        return ProductQuadratic(self, outputs * (len(self.shift) + 1) + features, diagonal)

    def shifted_gradient(self, gradient: Array) -> Array:
        """Return a gradient in the coordinates of the matrices, a line per output."""
        weights, intercepts = self.split(gradient)
        lines = np.concatenate([weights - intercepts[:, None] * self.shift, intercepts[:, None]], axis=1)
        if len(self.constant):
            lines[:, self.constant] = 0
        return lines

    def without_constants(self, matrix: Array) -> Array:
        """Give the constant features the rows and columns of the identity, in a matrix or block. In place."""
        if len(self.constant):
            places = np.add.outer(np.arange(0, len(matrix), len(self.shift) + 1), self.constant).ravel()
            matrix[places], matrix[:, places], matrix[places, places] = 0, 0, 1
        return matrix

    def shifted(self, x: Array) -> Array:
        """Return a point or a move likewise."""
        weights, intercepts = self.split(x)
        return np.concatenate([weights, (intercepts + weights @ self.shift)[:, None]], axis=1)

    def unshifted(self, lines: Array) -> Array:
        """Undo `shifted`."""
        lines, x = lines.reshape(self.n_outputs, -1), np.empty(lines.size)
        weights, intercepts = self.split(x)
        weights[:] = lines[:, :-1]
        intercepts[:] = lines[:, -1] - weights @ self.shift
        return x

    def with_constants_in_intercepts(self, x: Array) -> Array:
        """Return a point with the same scores, and no weight on a constant feature."""
        if not len(self.constant):
            return x.copy()
        lines = self.shifted(x)
        lines[:, self.constant] = 0
        return self.unshifted(lines)

    def over_diagonal(self, gradient: Array, mean: Array, inverse: Array, weight: Array) -> Array:
        """Precondition by a `Diagonal`, given the `inverse` of its scatter plus any penalty."""
        scaled = np.empty_like(gradient)
        (weights, intercepts), (out, out_intercepts) = self.split(gradient), self.split(scaled)
        np.multiply(mean, -intercepts[:, None], out=out)
        out += weights
        out *= inverse
        out_intercepts[:] = intercepts / (weight + TINY) - np.einsum("kj,kj->k", out, mean)
        return scaled

    def centre(self, vector: Array, weights_too: bool) -> Array:
        """Remove, in place, what all outputs of a coupled model have in common."""
        if self.coupled:
            for part in self.split(vector)[0 if weights_too else 1 :]:
                part -= part.mean(axis=0)
        return vector


HeldOutEstimate = Callable[[Curvature, Evaluation, Callable[[], Operator | None]], float]
"""Estimates, from a problem's optimum, the mean loss of rows that it has not seen.

The last argument gives an approximate inverse of the Hessian, if the solver has one.
"""


@dataclass
class ProductQuadratic:
    """A `Quadratic` from whole Hessian products alone. Proximal gradient steps stand in for sweeps."""

    curvature: Curvature
    places: Array
    diagonal: Array
    lipschitz: float = 1.0

    def product(self, vector: Array, among: Array | None = None) -> Array:
        curvature, places = self.curvature, self.places if among is None else self.places[among]
        whole = np.zeros(curvature.n_outputs * (len(curvature.shift) + 1))
        whole[places] = vector
        return curvature.shifted_gradient(curvature.product(curvature.unshifted(whole))).ravel()[places]

    def as_matrix(self) -> None:
        return None

    def descend(self, y: Array, gradient: Array, l1: Array, n_sweeps: int) -> None:
        for _ in range(2 * n_sweeps):
            metric = self.lipschitz * self.diagonal
            pull = y * metric - gradient
            move = (pull - pull.clip(-l1, l1)) / metric - y
            change = self.product(move)
            curvature = float(move @ change) / (float(move @ (self.diagonal * move)) or 1.0)
            if curvature < _STILL_DESCENDS * self.lipschitz:
                y += move
                gradient = gradient + change
            self.lipschitz = max(curvature, self.lipschitz / 2)
