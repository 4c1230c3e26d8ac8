"""Linear systems with positive semi-definite matrices."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import lapack

from sksg.problem import Array

Operator = Callable[[Array], Array]


def inverse_of(matrix: Array) -> Operator:
    """Factor a matrix. Its diagonal is raised, in proportion, by as little as makes that possible."""
    for jitter in (1e-14, 1e-12, 1e-9, 1e-6, 1e-3, 1, 1e3):
        raised = matrix.copy()
        diagonal = raised.ravel()[:: len(matrix) + 1]
        diagonal *= 1 + jitter
        diagonal += 1e-200
        factor, failed = lapack.dpotrf(raised.T, lower=1, clean=0, overwrite_a=1)
        if not failed:
            return lambda vector: lapack.dpotrs(factor, vector, lower=1)[0]
    return lambda vector: vector / np.maximum(matrix.diagonal(), 1e-200)


def conjugate_gradients(
    product: Operator, precondition: Operator, gradient: Array
) -> Iterator[tuple[Array, Array, float, float]]:
    """Minimise `g.s + s.Hs / 2`. Yield `s`, the residual, its preconditioned square and the fall so far."""
    move, residual, direction = np.zeros_like(gradient), gradient.copy(), -precondition(gradient)
    square, fall = -float(residual @ direction), 0.0
    yield move, residual, square, fall
    while square > 0:
        change = product(direction)
        if not (bend := float(direction @ change)) > 0:
            return
        length = square / bend
        move += length * direction
        change *= length
        residual += change
        fall += length * square / 2
        scaled = precondition(residual)
        previous, square = square, float(residual @ scaled)
        yield move, residual, square, fall
        direction *= square / previous
        direction -= scaled
