"""The `cv` parameter: the training and held-out rows of each split, over one matrix."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from sksg.core.dataset import Dataset
from sksg.core.problem import Array


class Split(NamedTuple):
    """Row numbers, which may repeat, as in a bootstrap."""

    training: Array
    held_out: Array

    def datasets(self, dataset: Dataset, labelled: bool) -> tuple[Dataset, Dataset]:
        """A class that training lacks is not held out either: no strength could help it."""
        dataset, height = dataset.on_host(), len(dataset.targets)
        member = np.bincount(dataset.rows, minlength=height)
        training, held_out = (np.bincount(rows, minlength=height) * member for rows in self)
        if labelled:
            known = np.bincount(dataset.class_numbers, training) > 0
            held_out *= known[dataset.class_numbers] & (known.sum() > 1)
        return _repeated(dataset, training), _repeated(dataset, held_out)


def splits_of(cv: Any, dataset: Dataset, labelled: bool, groups: Any) -> list[Split]:
    """Return the splits that have rows to learn from and to judge by."""
    dataset, height = dataset.on_host(), len(dataset.targets)
    y = dataset.class_numbers if labelled else dataset.targets.squeeze()
    if groups is not None and len(groups) != height:
        raise ValueError(f"groups has {len(groups)} entries, but X has {height} rows.")
    try:
        pairs = check_cv(cv, y, classifier=labelled).split(np.empty((height, 0)), y, groups)
        splits = [Split(*(_row_numbers(rows, height) for rows in pair)) for pair in pairs]
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"cv cannot split these {height} rows: {error}") from error
    usable = [split for split in splits if all(part.n_rows for part in split.datasets(dataset, labelled))]
    if not usable:
        raise ValueError(
            "cv gives no split with weighted rows on both sides"
            + (", and two classes to train on." if labelled else ".")
            + (" A generator of splits lasts for one fit: make it a list." if not splits else "")
        )
    return usable


def check_cv_parameter(cv: Any) -> None:
    number = isinstance(cv, int | np.integer) and cv >= 2
    if isinstance(cv, str) or not (cv is None or number or hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be None, a number of folds from 2, a splitter or a list of splits; got {cv!r}."
        )


def _row_numbers(rows: Any, height: int) -> Array:
    rows = np.asarray(rows)
    return np.arange(height, dtype=np.uint32)[rows if rows.size else slice(0)]


def _repeated(dataset: Dataset, counts: Array) -> Dataset:
    weights = dataset.weights
    if counts.max() > 1:
        weights = counts * (1.0 if weights is None else weights)
    return replace(dataset, weights=weights, members=np.flatnonzero(counts).astype(np.uint32))
