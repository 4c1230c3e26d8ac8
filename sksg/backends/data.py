"""What every backend's kernels are given. Arrays with an entry per row are the backend's own."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from sksg.problem import Array
from sksg.scaling import Moments


class Shape(NamedTuple):
    """The size of a linear model. `outputs` is None for one, which compiles the loops over it away."""

    features: int
    outputs: int | None


class Data(NamedTuple):
    """The training set and the loss, as kernels read them."""

    loss: int
    rows: Any
    shape: Shape
    targets: Array
    """One column per output, or one column of class numbers."""
    weights: Array
    """One per row with mean 1, or empty."""
    loss_parameters: Array
    """One per output."""
    bias: float
    """The intercept's feature: 1, or 0 to leave the intercept alone."""
    ahead: int
    """How many rows ahead to prefetch. A shuffled pass otherwise spends most of its time waiting."""
    smoothing: float = 0.0
    """For whole-sample passes, the width of the envelope that stands in for a loss with kinks."""


class Sums(NamedTuple):
    loss: float
    gradient: Array
    squares: float
    """Of the norms of the rows' gradients."""


class Reader(Protocol):
    """Passes of a linear model over a matrix."""

    def run(
        self,
        data: Data,
        x: Array,
        order: Array,
        with_gradient: bool = True,
        *,
        table: Array = ...,
        norms: Array = ...,
        scores: Array = ...,
        bends: Array = ...,
    ) -> Sums:
        """Return the sums over the rows in `order`.

        Of the flat arrays, `table` takes the slopes and `norms` gives the squared norms, by row number.
        `scores` takes the scores, by place in `order`. With `bends`, also by place, the slopes are the
        bends times the scores (for the linear loss, the bends themselves), and there is no loss.
        """


class Losses(Protocol):
    """Functions of the scores of the rows in `order`, which are flat and by place.

    A row's bends are its weighted second derivatives in its scores, one per output. Under softmax
    they are the probabilities times the row's weight, from which the matrix `diag(p) - p p'` follows.
    """

    def at_zero(self, data: Data, order: Array) -> float:
        """Return the sum of the losses where all scores are zero."""

    def along(self, data: Data, order: Array, start: Array, end: Array, t: float) -> tuple[float, float]:
        """Return the sum of the losses at `start + t * (end - start)`, and its derivative in `t`."""

    def unsmoothed(self, data: Data, order: Array, scores: Array) -> tuple[float, float]:
        """Return the sum of the losses with their kinks, and of their heights above the smoothed tangents."""

    def bends(self, data: Data, order: Array, scores: Array, damping: float, share: float) -> Array:
        """Return a line of bends per row, times `share`. `Curvature.measure` tells the rest."""


class Device(NamedTuple):
    """Where the rows are, and what any model needs there."""

    xp: Any
    """The array library."""
    put: Callable[[Array], Array]
    """Makes a NumPy array readable by kernels."""
    get: Callable[[Array], Array]
    losses: Callable[[int], Losses]
    """Takes the number of outputs."""
    column_moments: Callable[..., Moments]
    """Takes a matrix, and NumPy arrays (or None) of the weights and of the rows to use."""
