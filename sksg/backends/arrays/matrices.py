"""Dense and CSR matrices of an array library, as far as a linear model multiplies by them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sksg.core.problem import Array

_LEAST_SINGLE = 2**24  # Entries. On fewer, float32 products would save less than a call takes.
_ROWS_PER_SUM = 1024  # That are added up in the matrix's own precision, before float64 takes over.


class Library(NamedTuple):
    """An array library, and the operations that its namespace lacks or copies too much for."""

    xp: Any
    get: Callable[[Array], Array]
    """Makes a NumPy array of one of its arrays."""
    matmul: Callable[[Array, Array], Array]
    """Multiplies two stacks of matrices, which may be views in either order."""
    csr: Callable[[Csr], Any]
    """Makes its own sparse matrix, over the same arrays."""
    gather: Callable[[Matrix, Array, Transform, Array], None]
    """Writes the transformed entries that some rows store to the start of the lines of an array."""


class Transform(NamedTuple):
    """An entry is read as `(stored - origin) * factor`, or its square. An empty array changes nothing.

    A sparse matrix has an origin only in columns that every row stores.
    """

    origin: Array
    factor: Array
    squared: bool = False

    def changes_entries(self) -> bool:
        return bool(len(self.origin) or len(self.factor) or self.squared)


@dataclass(eq=False)
class Matrix(ABC):
    library: Library
    shape: tuple[int, int]
    data: Array

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def row_size(self) -> float:
        return max(1.0, self.data.size / max(1, self.shape[0]))

    @property
    def precision(self) -> np.dtype:
        """That of its products."""
        return np.dtype(np.float64)

    @abstractmethod
    def block(self, rows: slice | Array, transform: Transform, precision: np.dtype) -> Matrix:
        """Return some rows. They are a view if they are a slice, and need no change."""

    @abstractmethod
    def fetch(self, rows: Array) -> Any:
        """Return some rows as a NumPy array or a SciPy CSR matrix."""

    @abstractmethod
    def times(self, weights: Array) -> Array:
        """Return `X @ weights.T`. The weights have a line per output, and the matrix's dtype."""

    @abstractmethod
    def sums(self, slopes: Array) -> Array:
        """Return `slopes.T @ X` in float64."""


class Dense(Matrix):
    """`data` has two dimensions, in either order."""

    @property
    def precision(self) -> np.dtype:
        return self.dtype if self.data.size >= _LEAST_SINGLE else super().precision

    def block(self, rows: slice | Array, transform: Transform, precision: np.dtype) -> Dense:
        xp = self.library.xp
        if isinstance(rows, slice) and precision == self.dtype and not transform.changes_entries():
            data = self.data[rows]
        else:
            rows = xp.arange(rows.start, rows.stop, dtype=np.uint32) if isinstance(rows, slice) else rows
            self.library.gather(
                self, rows, transform, data := xp.empty((len(rows), self.shape[1]), precision)
            )
        return Dense(self.library, (len(data), self.shape[1]), data)

    def fetch(self, rows: Array) -> Array:
        return np.ascontiguousarray(self.library.get(self.data[self.library.xp.asarray(rows)]))

    def times(self, weights: Array) -> Array:
        return self.library.matmul(self.data[None], weights.T[None])[0]

    def sums(self, slopes: Array) -> Array:
        (height, width), outputs, slopes = self.shape, slopes.shape[1], slopes.astype(self.dtype, copy=False)
        # The partial sums then take a sixteenth of the memory of the rows, at most.
        length = max(_ROWS_PER_SUM, 32 * outputs)
        whole, total = height - height % length, []
        for rows, count in ((slice(whole), whole // length), (slice(whole, height), int(whole < height))):
            if count:
                pieces = slopes[rows].reshape(count, -1, outputs).transpose(0, 2, 1)
                partial = self.library.matmul(pieces, self.data[rows].reshape(count, -1, width))
                total.append(column_sums(self.library.xp, partial.reshape(count, -1)))
        return sum(total[1:], total[0]).reshape(outputs, width)


@dataclass(eq=False)
class Csr(Matrix):
    """Without duplicates or spare storage. Its products are float64, as they add up whole columns."""

    indices: Array
    indptr: Array

    def block(self, rows: slice | Array, transform: Transform, precision: np.dtype) -> Csr:
        block, (origin, factor, squared) = self._rows(rows), transform
        data = block.data.astype(precision, copy=False)
        data = data - origin[block.indices] if len(origin) else data
        data = data * factor[block.indices] if len(factor) else data
        return replace(block, data=data * data if squared else data)

    def fetch(self, rows: Array) -> Any:
        block = self._rows(self.library.xp.asarray(rows))
        return sparse.csr_array(
            tuple(map(self.library.get, (block.data, block.indices, block.indptr))), block.shape
        )

    def times(self, weights: Array) -> Array:
        return self._product(self._native, weights.T)

    def sums(self, slopes: Array) -> Array:
        return self._product(self._native.T, slopes).T

    @cached_property
    def _native(self) -> Any:
        """Making it waits for the device."""
        return self.library.csr(self)

    @staticmethod
    def _product(matrix: Any, columns: Array) -> Array:
        """A single column takes the routine for vectors, which is quicker."""
        return (matrix @ columns[:, 0])[:, None] if columns.shape[1] == 1 else matrix @ columns

    def _rows(self, rows: slice | Array) -> Csr:
        """The libraries' own row indexing takes time for every row of the matrix."""
        xp = self.library.xp
        places: Any
        if isinstance(rows, slice):
            if rows.stop - rows.start == self.shape[0]:
                return self
            starts = self.indptr[rows.start : rows.stop + 1]
            places, starts = slice(int(starts[0]), int(starts[-1])), starts - starts[0]
        else:
            firsts, starts = self.indptr[rows], xp.zeros(len(rows) + 1, np.int64)
            starts[1:] = (self.indptr[1:][rows] - firsts).cumsum()
            places = xp.arange(int(starts[-1]))
            places += (firsts - starts[:-1])[xp.searchsorted(starts[1:], places, "right")]
        return Csr(
            self.library, (len(starts) - 1, self.shape[1]), self.data[places], self.indices[places], starts
        )


def column_sums(xp: Any, lines: Array) -> Array:
    """Sum in float64. CuPy's own reduction would leave a few long columns to a few threads."""
    return xp.ones(len(lines)).dot(lines.astype(np.float64, copy=False))
