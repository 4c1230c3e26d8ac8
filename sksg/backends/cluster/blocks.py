"""Dask collections as blocks of rows, and rounds of work over them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import dask
import dask.array
import numpy as np

from sksg.backends.choice import is_lazy

_FAN_IN = 8


def parts_of(values: Any) -> tuple[list[Any], list[float]]:
    """Return a collection's blocks of whole rows, and their lengths, which are NaN where unknown.

    Optimising would give X and y a shuffle each, whose row orders differ. As they are, they share its tasks.
    """
    if not isinstance(values, dask.array.Array):
        parts = values.to_delayed(optimize_graph=False)
        if values.ndim == 2:  # Files may hold the same columns in another order.
            parts = [dask.delayed(_in_order)(part, tuple(values.columns)) for part in parts]
        return parts, [math.nan] * len(parts)
    values = values.rechunk({1: -1}) if values.ndim > 1 and values.numblocks[1] > 1 else values
    return list(values.to_delayed(optimize_graph=False).ravel()), list(values.chunks[0])


def _in_order(frame: Any, columns: tuple[Any, ...]) -> Any:
    if set(frame.columns) != set(columns):
        raise ValueError(f"A partition has the columns {list(frame.columns)}; expected {list(columns)}.")
    return frame if tuple(frame.columns) == columns else frame[list(columns)]


def gathered(*collections: Any) -> tuple[Any, ...]:
    """Bring the lazy ones to the client, from one computation, so that their rows stay paired."""
    tasks = [
        dask.delayed(_joined)(parts_of(each)[0], 0, None) if is_lazy(each) else None for each in collections
    ]
    return tuple(
        each if found is None else found
        for each, found in zip(collections, dask.compute(*tasks), strict=True)
    )


def aligned(named: dict[str, Any]) -> dict[int, list[Any]]:
    """Return, by the number of each block of the first that has rows, all the collections' rows there.

    The others may be in memory, or None.
    """
    lazy = {name: parts_of(values) for name, values in named.items() if is_lazy(values)}
    measure = dask.delayed(lambda part: part.shape[0])
    (lengths,) = dask.compute(
        {
            name: [measure(part) if math.isnan(n) else n for part, n in zip(*pair, strict=True)]
            for name, pair in lazy.items()
        }
    )
    (first, (parts, _)), *_ = lazy.items()
    ends, columns = np.cumsum([0, *lengths[first]]), [parts]
    for name, values in list(named.items())[1:]:
        if values is None or np.isscalar(values):
            columns.append([values] * len(parts))
            continue
        if name not in lazy:
            lazy[name], lengths[name] = ([], []), [len(values := np.asanyarray(values))]
        if sum(lengths[name]) != ends[-1]:
            raise ValueError(
                f"Found inconsistent numbers of samples: {first} has {ends[-1]} rows and "
                f"{name} has {sum(lengths[name])}."
            )
        sources, own = lazy[name][0], np.cumsum([0, *lengths[name]])
        columns.append(
            [
                _cut(sources, own, start, end) if sources else values[start:end]
                for start, end in pairwise(ends)
            ]
        )
    return {k: list(block) for k, block in enumerate(zip(*columns, strict=True)) if lengths[first][k]}


def _cut(parts: list[Any], ends: np.ndarray, start: int, end: int) -> Any:
    first, last = int(ends.searchsorted(start, "right")) - 1, int(ends.searchsorted(end))
    return dask.delayed(_joined)(parts[first:last], int(start - ends[first]), int(end - ends[first]))


def _joined(parts: list[Any], start: int, end: int | None) -> np.ndarray:
    arrays = [np.asanyarray(part) for part in parts if len(part)] or [np.empty(0)]
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, arrays)) else np.concatenate
    return (arrays[0] if len(arrays) == 1 else join(arrays))[start:end]


@dataclass
class Blocks:
    """Blocks, each with the steps that prepare it for a task. No task keeps any state."""

    raw: list[Any]
    prepare: tuple[Callable[[Any], Any], ...] = ()

    def then(self, step: Callable[[Any], Any]) -> "Blocks":
        return Blocks(self.raw, (*self.prepare, step))

    def only(self, chosen: Sequence[int]) -> "Blocks":
        return Blocks([self.raw[k] for k in chosen], self.prepare)

    def each(self, function: Callable[..., Any], *per_block: Sequence[Any]) -> tuple[Any, ...]:
        """Return `function(block, *its own arguments)` for every block, in one round."""
        return dask.compute(*self._tasks(function, per_block))

    def total(
        self, function: Callable[..., Any], *per_block: Sequence[Any], add: Callable[[Any, Any], Any]
    ) -> Any:
        """Return the sum of those, which the workers add up in a fixed order."""
        tasks = self._tasks(function, per_block)
        while len(tasks) > 1:
            tasks = [dask.delayed(reduce)(add, tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        return tasks[0].compute()

    def _tasks(self, function: Callable[..., Any], per_block: tuple[Sequence[Any], ...]) -> list[Any]:
        shared = _opaque(partial(_apply, self.prepare, function))
        own = zip(self.raw, *per_block, strict=True)
        return [dask.delayed(_call)(shared, block, _opaque(partial(tuple, rest))) for block, *rest in own]


def _opaque(value: Any) -> Any:
    """Spare Dask from searching and hashing the value."""
    return dask.delayed(value, pure=False, traverse=False)


def _call(function: Callable[..., Any], block: Any, arguments: Callable[[], tuple[Any, ...]]) -> Any:
    return function(block, *arguments())


def _apply(
    steps: tuple[Callable[[Any], Any], ...], function: Callable[..., Any], block: Any, *rest: Any
) -> Any:
    for step in steps:
        block = step(block)
    # Overflow is detected from the objective, as on one machine.
    with np.errstate(all="ignore"):
        return function(block, *rest)


def mapped(function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> Any:
    """Return `function` of each block of rows as a lazy array, whose type and columns are those of `like`."""
    parts, lengths = parts_of(X)
    shared = _opaque(partial(_unless_empty, function, like[:0]))
    results = (dask.delayed(_call)(shared, part, tuple) for part in parts)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(result, (n, *like.shape[1:]), meta=like[:0])
            for result, n in zip(results, lengths, strict=True)
        ]
    )


def _unless_empty(function: Callable[[Any], np.ndarray], empty: np.ndarray, block: Any) -> np.ndarray:
    return function(block) if block.shape[0] else empty
