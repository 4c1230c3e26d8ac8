"""Keep each row of X with its own target and weight.

Rows are paired by position. But Dask computes a collection anew for every round, a shuffle gives another
order each time, and `from_pandas` sorts by the index. Where that could pair rows wrongly, we refuse.
"""

import re
import zlib
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from dask.optimization import cull
from dask.task_spec import Task
from scipy import sparse

from sksg.core.dataset import Dataset

# The tasks of a DataFrame that move rows between partitions. Those of an array keep a fixed order.
# If Dask renames one, the tests fail, and `check_unchanged` still notices an order that varies.
_SHUFFLE = re.compile("(disk|p2p|task|simple)shuffle|hashjoin|broadcastjoin")
_SAMPLED_ROWS = 64
_ADVICE = (
    "Persist the table first, as in `table = table.persist()`, and only then take X, y and the weights "
    "from it."
)


def share_a_shuffle(parts_by_name: dict[str, list[Any]]) -> bool:
    """Return whether the inputs come from one shuffle. Raise if one has a shuffle that another lacks.

    An input in memory has no parts.
    """
    shuffles = {name: _shuffles(parts) for name, parts in parts_by_name.items()}
    for (name, (of_rows, _)), (other, (_, known)) in permutations(shuffles.items(), 2):
        if of_rows - known:
            raise ValueError(
                f"The rows of {name} and {other} cannot be paired: they do not come from the same shuffle, "
                f"merge or sort, whose row order varies. {_ADVICE}"
            )
    return any(of_rows for of_rows, _ in shuffles.values())


def _shuffles(parts: list[Any]) -> tuple[set[str], set[str]]:
    """Return the shuffles that an input's rows go through, and all that it depends on.

    A task that both the first and the last block need, as for a count of distinct values, carries no rows.
    """
    if not parts:
        return set(), set()
    graph = {**parts[0].__dask_graph__(), **parts[-1].__dask_graph__()}
    first, last = (set(cull(graph, [part.key])[0]) for part in (parts[0], parts[-1]))

    def names(keys: set[Any]) -> set[str]:
        # A persisted block keeps the name of the task that made it.
        tasks = (key for key in keys if isinstance(graph[key], Task | tuple))
        return set(filter(_SHUFFLE.search, {str(key[0] if isinstance(key, tuple) else key) for key in tasks}))

    return names(first ^ last or first), names(first | last)


class Extent(NamedTuple):
    """A block's number of rows and, for pandas, two sums modulo 2^64 of the hashes of its index."""

    length: int
    labels: int | None = None
    order: int = 0
    """Each hash times its position."""

    @classmethod
    def of(cls, block: Any) -> Extent:
        if not hasattr(block, "iloc"):
            return cls(block.shape[0] if hasattr(block, "shape") else len(block))
        from pandas.util import hash_pandas_object

        hashes = hash_pandas_object(block.index).to_numpy()
        return cls(len(block), int(hashes.sum()), int(hashes @ np.arange(len(block), dtype=np.uint64)))

    def __add__(self, later: Any) -> Extent:
        if self.labels is None or later.labels is None:
            return Extent(self.length + later.length)
        order = self.order + later.order + self.length * later.labels
        return Extent(self.length + later.length, (self.labels + later.labels) % 2**64, order % 2**64)


def check_extents(extents_by_name: dict[str, list[Extent]]) -> None:
    """Require equal lengths. Indexes may differ, but not by being the same labels in another order."""
    totals = {name: sum(extents, Extent(0, 0)) for name, extents in extents_by_name.items()}
    (first, expected), *others = totals.items()
    for name, found in others:
        if found.length != expected.length:
            raise ValueError(
                f"Found inconsistent numbers of samples: {first} has {expected.length} rows and "
                f"{name} has {found.length}."
            )
        if found.labels == expected.labels and found.order != expected.order:
            raise ValueError(
                f"The rows of {first} and {name} cannot be paired: they have the same index in another "
                f"order. Dask sorts by the index in from_pandas, and reorders rows in a shuffle. {_ADVICE} "
                f"If they are in the right order already, drop the index of {name} with to_numpy() or "
                ".values."
            )


@np.errstate(over="ignore")
def checksum(X: Any, y: Any, weights: Any) -> int:
    """Sum up a few rows of a block, to single precision, since Dask's own sums may round differently."""
    rows, total = slice(None, None, max(1, X.shape[0] // _SAMPLED_ROWS)), 0
    stored = (X[rows].data, X[rows].indices) if sparse.issparse(X) else (X[rows],)
    for values in (*stored, *(np.atleast_1d(each)[rows] for each in (y, weights))):
        plain = values.astype({"f": "f4", "O": "U"}.get(values.dtype.kind, values.dtype))
        total = zlib.crc32(plain.tobytes(), total)
    return total


def check_unchanged(block: list[Any], expected: int) -> None:
    if checksum(*block) != expected:
        raise ValueError(f"The rows of a block changed, or changed their order, between two reads. {_ADVICE}")


def in_fixed_order(dataset: Dataset) -> Dataset:
    """Sort the rows by a hash of their values, so that a row's number is the same in every round."""
    from pandas.util import hash_array

    def hashes(values: Any) -> np.ndarray:
        factors = hash_array(np.arange(1, values.shape[1] + 1)) | np.uint64(1)
        if sparse.issparse(values):
            return (
                sparse.csr_array((hash_array(values.data), values.indices, values.indptr), values.shape)
                @ factors
            )
        return hash_array(values.ravel()).reshape(values.shape) @ factors

    X, targets, weights = dataset.X, dataset.targets, dataset.weights
    order = np.lexsort(
        (hashes(targets if weights is None else np.column_stack([targets, weights])), hashes(X))
    )
    return Dataset(X[order], targets[order], None if weights is None else weights[order]).reweighted()
