"""The time of passes and Hessians, from sizes alone. It was fitted on two cores; only ratios matter."""

from dataclasses import dataclass
from typing import NamedTuple

from sksg.core.curvature import Detail

# Seconds.
_CALL = 30e-6
_DENSE_ENTRY, _DENSE_ENTRY_PER_OUTPUT = 0.14e-9, 0.03e-9
_SPARSE_ENTRY, _SPARSE_ENTRY_PER_OUTPUT = 0.8e-9, 0.4e-9
_SCORE, _PARAMETER = 4e-9, 2e-9
_BLAS_PRODUCT, _GATHERED_ENTRY, _SCATTERED_PAIR = 1e-11, 1e-9, 0.4e-9
_CHOLESKY_CUBE, _CHOLESKY_SQUARE = 2e-11, 3e-9

_ROW_SETUP = 4  # Starting on a sparse row costs as much as this many more entries.
_LEAST_DRAWS = 10  # Rows per unit of leverage. Their matrix is within a factor of about 2.
_LEAST_SAVING = 1.5  # Rows over those that would be drawn, for drawing to pay.
_DRAWING_PASSES = 3  # What measuring the leverage and drawing by it cost.


class Speed(NamedTuple):
    """How many times as fast as two ordinary cores a device is."""

    memory: float = 1.0
    arithmetic: float = 1.0
    """In float64."""


@dataclass
class Costs:
    """For one choice of rows."""

    n_rows: int
    width: int
    outputs: int
    row_size: float
    sparse: bool
    coupled: bool
    scatters: bool
    """Whether a row's outer product can be summed from its non-zeros."""
    speed: Speed
    budget: int
    """The passes that a sampled matrix may cost."""

    def __post_init__(self) -> None:
        entry, per_output = (
            (_SPARSE_ENTRY, _SPARSE_ENTRY_PER_OUTPUT)
            if self.sparse
            else (_DENSE_ENTRY, _DENSE_ENTRY_PER_OUTPUT)
        )
        per_row = self.row_size * (entry + per_output * self.outputs) + _SCORE * self.outputs
        fixed = _CALL * self.speed.memory**0.5 + _PARAMETER * self.width * self.outputs
        self.one_pass = fixed + self.n_rows * per_row / self.speed.memory
        self._scattered = (
            _SCATTERED_PAIR * (self.row_size + _ROW_SETUP) ** 2 if self.scatters else float("inf")
        )

    def of(self, detail: Detail) -> float:
        """Return the time to build and factorise this much of the Hessian."""
        if detail is Detail.DIAGONAL:
            return 2 * self.one_pass  # The squares, and the means.
        whole, parameters = detail is Detail.MATRIX and self.coupled, (self.width + 1) * self.outputs
        size = parameters if whole else self.width + 1
        rows = min(self.n_rows, self.draws(size) * size)
        building = rows * (self._dense_outer(size) if whole else self.outputs * self._outer(size))
        factored = parameters if detail is Detail.MATRIX else size
        factoring = parameters * (_CHOLESKY_CUBE * factored**2 + _CHOLESKY_SQUARE * factored)
        return (rows < self.n_rows) * self.one_pass + building + factoring

    def draws(self, size: int) -> float:
        """Return the rows per unit of leverage for a matrix of this size, whose leverages add up to it."""
        return max(_LEAST_DRAWS, self.budget * self.one_pass / self._outer(size) / size)

    def takes_all(self, size: int) -> bool:
        """Return whether drawing rows would save little."""
        few = self.n_rows <= _LEAST_SAVING * self.draws(size) * size
        return few and self.n_rows * self._outer(size) < (_DRAWING_PASSES + self.budget) * self.one_pass

    def prefers_scattering(self) -> bool:
        return self._scattered < self._dense_outer(self.width + 1)

    def _outer(self, size: int) -> float:
        return min(self._scattered, self._dense_outer(size))

    def _dense_outer(self, size: int) -> float:
        return _BLAS_PRODUCT * size**2 / self.speed.arithmetic + _GATHERED_ENTRY * size / self.speed.memory
