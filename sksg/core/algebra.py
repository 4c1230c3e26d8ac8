"""Linear systems with positive semi-definite matrices."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas, lapack

Array = np.ndarray
Operator = Callable[[Array], Array]

TINY = 1e-200  # Keeps a divisor above zero, and its inverse times any gradient finite.
_JITTERS = 1e-14, 1e-12, 1e-9, 1e-6, 1e-3, 1, 1e3  # From rounding's size up.
_LOST = 1e-11  # A pivot this small a share of its diagonal entry has five digits left.


class Inverse:
    """Solves with a matrix whose diagonal is raised, in proportion, by as little as makes that possible."""

    def __init__(self, matrix: Array) -> None:
        self._diagonal = matrix.diagonal() + TINY
        for self.jitter in _JITTERS:
            raised = matrix.copy()
            raised.ravel()[:: len(matrix) + 1] = self._diagonal * (1 + self.jitter)
            self._factor, self._failed = lapack.dpotrf(raised.T, lower=1, clean=1, overwrite_a=1)
            if not self._failed:
                break

    def __call__(self, vector: Array) -> Array:
        if self._failed:
            return vector / np.maximum(self._diagonal, TINY)
        return lapack.dpotrs(self._factor, vector, lower=1)[0]

    def factor(self) -> Array:
        """Return the lower triangular `L` for which `L L'` is the matrix."""
        return np.diag(np.sqrt(self._diagonal)) if self._failed else self._factor

    def diagonal(self) -> Array:
        """Return that of the inverse."""
        root = self._inverse_factor()
        return np.einsum("ij,ij->j", root, root)

    def squared_norms(self, columns: Array) -> Array:
        """Return `a' M^-1 a` for each column `a`."""
        solved = blas.dtrmm(1.0, self._inverse_factor(), columns.T, side=1, lower=1, trans_a=1)
        return np.einsum("ij,ij->i", solved, solved)

    def _inverse_factor(self) -> Array:
        return lapack.dtrtri(self.factor(), lower=1)[0]

    def is_nearly_singular(self) -> bool:
        """Return whether the curvature in some direction is lost in the matrix's rounding."""
        return self.jitter > _JITTERS[0] or bool(
            (self._factor.diagonal() ** 2 < _LOST * self._diagonal).any()
        )


def conjugate_gradients(
    product: Operator, precondition: Operator, gradient: Array
) -> Iterator[tuple[Array, Array, float, float]]:
    """Minimise `g.s + s.Hs / 2`. Yield `s`, the residual, its preconditioned square and the decrease."""
    move, residual, direction = np.zeros_like(gradient), gradient.copy(), -precondition(gradient)
    square, decrease = -float(residual @ direction), 0.0
    yield move, residual, square, decrease
    while square > 0:
        change = product(direction)
        if not (curvature := float(direction @ change)) > 0:
            return
        length = square / curvature
        move += length * direction
        change *= length
        residual += change
        decrease += length * square / 2
        scaled = precondition(residual)
        previous, square = square, float(residual @ scaled)
        yield move, residual, square, decrease
        direction *= square / previous
        direction -= scaled
