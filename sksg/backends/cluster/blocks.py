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

from sksg.backends.base.location import is_lazy
from sksg.backends.cluster.pairing import Extent, check_extents, share_a_shuffle

_FAN_IN = 8


def parts_of(values: Any) -> list[Any]:
    """Return a collection's blocks of whole rows.

    Optimising would give X and y a shuffle each, whose row orders differ. As they are, they share its tasks.
    """
    if not isinstance(values, dask.array.Array):
        parts = values.to_delayed(optimize_graph=False)
        if values.ndim == 2:  # Files may hold the same columns in another order.
            parts = [dask.delayed(_in_order)(part, tuple(values.columns)) for part in parts]
        return parts
    values = values.rechunk({1: -1}) if values.ndim > 1 and values.numblocks[1] > 1 else values
    return list(values.to_delayed(optimize_graph=False).ravel())


def _in_order(frame: Any, columns: tuple[Any, ...]) -> Any:
    if set(frame.columns) != set(columns):
        raise ValueError(f"A partition has the columns {list(frame.columns)}; expected {list(columns)}.")
    return frame if tuple(frame.columns) == columns else frame[list(columns)]


def gathered(named: dict[str, Any]) -> list[Any]:
    """Bring the lazy ones to the client, from one computation, so that their rows stay paired."""
    parts = _parts_by_name(named)
    share_a_shuffle(parts)
    (blocks,) = dask.compute({name: own for name, own in parts.items() if own})
    check_extents({name: list(map(Extent.of, blocks.get(name, [named[name]]))) for name in parts})
    return [_joined(blocks[name], 0, None) if name in blocks else values for name, values in named.items()]


def aligned(named: dict[str, Any]) -> tuple[dict[int, list[Any]], bool]:
    """Return all the inputs' rows in each block of the first that has any, and whether they are shuffled.

    The others may be in memory, or None.
    """
    parts = _parts_by_name(named)
    shuffled = share_a_shuffle(parts)
    (extents,) = dask.compute({name: _extents(named[name], own) for name, own in parts.items()})
    check_extents(extents)
    ends = {name: np.cumsum([0, *(extent.length for extent in own)]) for name, own in extents.items()}
    first, *others = named
    spans, columns = list(pairwise(ends[first])), [parts[first]]
    for name in others:
        if name not in parts:
            columns.append([named[name]] * len(spans))
        elif parts[name]:
            columns.append([_cut(parts[name], ends[name], *span) for span in spans])
        else:
            values = np.asanyarray(named[name])
            columns.append([values[start:end] for start, end in spans])
    blocks = enumerate(zip(*columns, strict=True))
    return {k: list(block) for k, block in blocks if extents[first][k].length}, shuffled


def _parts_by_name(named: dict[str, Any]) -> dict[str, list[Any]]:
    """Of the inputs that have rows, return the blocks. One in memory has none."""
    with_rows = {
        name: values for name, values in named.items() if not (values is None or np.isscalar(values))
    }
    return {name: parts_of(values) if is_lazy(values) else [] for name, values in with_rows.items()}


def _extents(values: Any, parts: list[Any]) -> list[Any]:
    if not parts:
        return [Extent.of(values)]
    pairs = zip(parts, _lengths(values, parts), strict=True)
    return [dask.delayed(Extent.of)(part) if math.isnan(n) else Extent(int(n)) for part, n in pairs]


def _lengths(values: Any, parts: list[Any]) -> Sequence[float]:
    """They are NaN where unknown."""
    return values.chunks[0] if isinstance(values, dask.array.Array) else [math.nan] * len(parts)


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

    def then(self, step: Callable[[Any], Any]) -> Blocks:
        return Blocks(self.raw, (*self.prepare, step))

    def only(self, chosen: Sequence[int]) -> Blocks:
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
    parts = parts_of(X)
    shared = _opaque(partial(_unless_empty, function, like[:0]))
    results = (dask.delayed(_call)(shared, part, tuple) for part in parts)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(result, (n, *like.shape[1:]), meta=like[:0])
            for result, n in zip(results, _lengths(X, parts), strict=True)
        ]
    )


def _unless_empty(function: Callable[[Any], np.ndarray], empty: np.ndarray, block: Any) -> np.ndarray:
    return function(block) if block.shape[0] else empty
