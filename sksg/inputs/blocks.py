"""Dask input: each block goes through the usual checks and steps, as a task."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import validate_data

from sksg.backends.cluster import pairing
from sksg.backends.cluster.blocks import Blocks, aligned, mapped
from sksg.backends.cluster.problem import BlockProblem
from sksg.core.dataset import Dataset
from sksg.core.problem import Array, Problem
from sksg.core.sampler import Sampler
from sksg.inputs import labels
from sksg.inputs.arrays import as_dataset, as_matrix, check_finite


class MatrixKind(NamedTuple):
    """Stands in for the matrix."""

    shape: tuple[int, int]
    dtype: np.dtype


@dataclass
class BlockDataset:
    """A `Dataset` in blocks, none of them empty."""

    blocks: Blocks
    counts: list[int]
    weight: float
    X: MatrixKind

    @property
    def n_rows(self) -> int:
        return sum(self.counts)

    @property
    def is_weighted(self) -> bool:
        return self.weight != self.n_rows

    def total(self, function: Callable[[Dataset], Any], add: Callable[[Any, Any], Any]) -> Any:
        return self.blocks.total(function, add=add)

    def problem(self, build: Callable[[Dataset], Problem]) -> Problem:
        return BlockProblem(self.blocks.then(build), self.counts)

    def changed(self, step: Callable[[Dataset], Dataset]) -> BlockDataset:
        """Apply a step that changes the rows or their weights. That takes a round."""
        blocks = self.blocks.then(step)
        return _counted(blocks, blocks.each(_size), self.X)

    def split(self, fraction: float, seed: int, labelled: bool) -> tuple[BlockDataset, BlockDataset]:
        """Blocks are too small to stratify, but each keeps the only row of a class."""
        kept, held_out = (self.changed(partial(_part, fraction, seed, labelled, side)) for side in (0, 1))
        if not (kept.counts and held_out.counts):
            raise ValueError(f"The blocks are too small to set aside validation_fraction={fraction} of each.")
        return kept, held_out


def block_dataset(
    estimator: Any, data: tuple[Any, Any, Any], suffix: str, reset: bool, learn: Callable[[Any], int]
) -> tuple[BlockDataset, int]:
    """Check all blocks. `learn` takes a `y` that has every label, and returns the number of outputs."""
    X, names = data[0], [f"{name}{suffix}" for name in ("X", "y", "sample_weight")]
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array for {names[0]}; got {X.ndim} dimensions.")
    numbered, shuffled = aligned(dict(zip(names, data, strict=True)))
    blocks = Blocks(list(numbered.values()))
    if not blocks.raw:
        raise ValueError(f"{names[0]} has no rows.")
    bare = clone(estimator).set_params(n_jobs=1)
    sizes, kinds, ys, checksums = zip(
        *blocks.each(partial(_summary, bare, suffix), list(numbered)), strict=True
    )
    width = kinds[0].shape[1]
    if any(kind.shape[1] != width for kind in kinds):
        raise ValueError(f"The blocks of {names[0]} differ in their numbers of features.")
    if suffix and width != estimator.n_features_in_:
        raise ValueError(f"{names[0]} has {width} features, but X has {estimator.n_features_in_}.")
    validate_data(
        estimator,
        X._meta if hasattr(X, "columns") else np.empty((0, width)),
        reset=reset,
        skip_check_array=True,
    )
    n_outputs = learn(np.concatenate(ys))
    if not is_regressor(estimator):
        bare.classes_ = estimator.classes_
    kind = MatrixKind(
        (sum(size[0] for size in sizes), width), reduce(np.promote_types, (each.dtype for each in kinds))
    )
    # A shuffle that all inputs share keeps them paired. Any other change of a block may not.
    raw = [[*block, None if shuffled else own] for block, own in zip(blocks.raw, checksums, strict=True)]
    blocks = Blocks(raw).then(partial(_prepared, bare, suffix, n_outputs))
    blocks = blocks.then(pairing.in_fixed_order) if shuffled and estimator.shuffle else blocks
    return _counted(blocks, sizes, kind), n_outputs


def lazy_outputs(estimator: Any, method: str, X: Any) -> Any:
    """Return a Dask array of what `method` gives for the model as it is now."""
    estimator._check_fitted()
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array for X; got {X.ndim} dimensions.")
    function = getattr(copy.deepcopy(estimator).set_params(n_jobs=1), method)
    zeros = np.zeros((1, estimator.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]))
    return mapped(
        function, X, function(type(X._meta)(zeros, columns=X.columns) if hasattr(X, "columns") else zeros)
    )


def _summary(
    estimator: Any, suffix: str, block: list[Any], k: int
) -> tuple[tuple[int, float], MatrixKind, Array, int]:
    """Return the block's size, its kind, targets that stand for its own, and its checksum."""
    try:
        X, y = as_matrix(block[0], f"X{suffix}"), block[1]
        check_finite(X, f"X{suffix}")
        if is_regressor(estimator):
            y = estimator._encode(y, f"y{suffix}", 0)
            few = y.max(axis=0, keepdims=True)
        else:
            few = labels.distinct(y := labels.as_labels(y, f"y{suffix}"), f"y{suffix}")
        size = _size(as_dataset(X, y, block[2], suffix))
        return size, MatrixKind(X.shape, X.dtype), few, pairing.checksum(X, *block[1:])
    except ValueError as error:
        raise ValueError(f"In block {k}: {error}") from error


def _prepared(estimator: Any, suffix: str, n_outputs: int, block: list[Any]) -> Dataset:
    X, (y, weights, checksum) = as_matrix(block[0], "X"), block[1:]
    if checksum is not None:
        pairing.check_unchanged([X, y, weights], checksum)
    return as_dataset(X, estimator._encode(y, f"y{suffix}", n_outputs), weights, suffix)


def _size(dataset: Dataset) -> tuple[int, float]:
    return dataset.n_rows, dataset.weight


def _counted(blocks: Blocks, sizes: Any, kind: MatrixKind) -> BlockDataset:
    kept = [k for k, (count, _) in enumerate(sizes) if count]
    return BlockDataset(
        blocks.only(kept), [sizes[k][0] for k in kept], sum(weight for _, weight in sizes), kind
    )


def _part(fraction: float, seed: int, labelled: bool, side: int, dataset: Dataset) -> Dataset:
    rows = Sampler(seed).shuffled(dataset.dispensable_rows(labelled))
    return dataset.without_and_only(rows[: round(fraction * len(rows))])[side]
