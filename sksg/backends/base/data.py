"""What every backend's kernels are given. Arrays with an entry per row are the backend's own."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from sksg.core.penalty import Penalty
from sksg.core.problem import Array
from sksg.core.scaling import Moments, Units
from sksg.core.sweep import Update


class Shape(NamedTuple):
    """The size of a linear model. `outputs` is None for one, which compiles the loops over it away."""

    features: int
    outputs: int | None


class Data(NamedTuple):
    """The training set and the loss, as kernels read them."""

    loss: Any
    """A `Loss`. For its kernels, a backend puts in its own handle on the formula."""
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
    softmax: bool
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
        second_derivatives: Array = ...,
        slopes: Array = ...,
    ) -> Sums:
        """Return the sums over the rows in `order`.

        Of the flat arrays, `table` takes the slopes and `norms` gives the squared norms, by row number.
        `scores` takes the scores, by place in `order`. In place of the loss's slopes, and also by place,
        `slopes` gives them, or `second_derivatives` does when multiplied by the scores.
        """


class Losses(Protocol):
    """Functions of the scores of the rows in `order`, which are flat and by place.

    Second derivatives are weighted, and one per output. Under softmax they are the probabilities times the
    row's weight, from which the matrix `diag(p) - p p'` follows.
    """

    def total_and_slopes(self, data: Data, order: Array, scores: Array) -> tuple[float, Array]:
        """Return the sum of the losses, and a line of weighted slopes per row."""

    def along(self, data: Data, order: Array, start: Array, end: Array, t: float) -> tuple[float, float]:
        """Return the sum of the losses at `start + t * (end - start)`, and its derivative in `t`."""

    def unsmoothed(self, data: Data, order: Array, scores: Array) -> tuple[float, float]:
        """Return the sum of the losses with their kinks, and of their heights above the smoothed tangents."""

    def second_derivatives(
        self, data: Data, order: Array, scores: Array, damping: float, share: float
    ) -> Array:
        """Return a line of second derivatives per row, times `share`. `Curvature.measure` tells the rest."""


class LayerKernels(Protocol):
    """What a network needs besides matrix products. Matrices have a line per row in `rows`."""

    def gather(self, rows: Array, out: Array) -> None:
        """Write dense rows in standard units."""

    def sparse_product(self, rows: Array, weights: Array, out: Array) -> None:
        """Multiply sparse rows, scaled but not centred, by `weights`."""

    def sparse_add(self, rows: Array, slopes: Array, out: Array) -> None:
        """Add their transpose times `slopes`."""

    def activate(self, kind: int, values: Array, biases: Array) -> None:
        """Add the biases and apply the activation, in place."""

    def pull_back(self, kind: int, values: Array, slopes: Array, sums: Array) -> None:
        """Multiply `slopes` by the activation's derivative, and set `sums` to their sums."""

    def to_slopes(
        self,
        data: Data,
        rows: Array,
        scores: Array,
        biases: Array,
        importances: Array,
        share: float,
        loss: Array,
        sums: Array,
    ) -> None:
        """Overwrite `scores` with slopes and add losses to `loss[0]`, times `share` and any `importances`."""

    def stepper(
        self,
        update: Update,
        x: Array,
        a: Array | None,
        b: Array | None,
        penalty: Penalty,
    ) -> Callable[[Array, float, int, float], None]:
        """Return the update of all parameters, a function of loss gradient, step size, `t` and `travel`."""


def _take_rows(X: Any, rows: Array) -> Any:
    return X if len(rows) == X.shape[0] else X[rows]


class Device(NamedTuple):
    """Where the rows are, and what any model needs there."""

    xp: Any
    """The array library."""
    put: Callable[[Array], Array]
    """Makes a NumPy array readable by kernels."""
    get: Callable[[Array], Array]
    losses: Callable[[], Losses]
    column_moments: Callable[..., Moments]
    """Takes a matrix, and arrays (or None) of the weights and of the rows to use."""
    layer_kernels: Callable[[Any, Units | None, int], LayerKernels] = NotImplemented
    """Takes a matrix, its units, and the number of outputs."""
    take_rows: Callable[[Any, Array], Any] = _take_rows
    """Brings distinct rows of a matrix, numbered in rising order, to the CPU's memory."""
    block: tuple[int, int] = 2**19, 2048
    """The most numbers in a layer, and the most rows, that a network evaluates at a time."""
