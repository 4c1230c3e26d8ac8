"""Refuse dates and durations. Their numbers depend on a unit that may differ from one call to the next."""

from datetime import date, time, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

_TEMPORAL = (date, time, timedelta, np.datetime64, np.timedelta64)


def without_dates(values: Any, name: str) -> Any:
    """Return `values`, a list as an array, unless converting them to floats would misread them."""
    if isinstance(values, list | tuple):
        values = np.asarray(values)
        values = values.astype(object) if values.dtype.kind in "US" else values
    if isinstance(values, np.ndarray):
        kinds = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
        if values.dtype.kind in "mM" and np.isnat(values).any():
            raise ValueError(f"Input {name} has missing values (NaT) in dates or durations. {_ADVICE}")
        if any(issubclass(kind, _TEMPORAL) for kind in kinds):
            raise ValueError(f"Input {name} holds dates or durations. {_ADVICE}")
        return values
    for column in _temporal_columns(values, name):
        raise ValueError(f"Column {column!r} of {name} holds dates or durations. {_ADVICE}")
    return values


def _temporal_columns(values: Any, name: str) -> list[Any]:
    if nw.dependencies.is_pandas_dataframe(values):  # Its schema would take as long as a small fit.
        return [column for column, dtype in values.dtypes.items() if dtype.kind in "mM"]
    table = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise ValueError(f"{name} is a lazy table, {type(values).__name__}. Call collect() on it first.")
    if isinstance(table, nw.Series):
        return [table.name] if table.dtype.is_temporal() else []
    if isinstance(table, nw.DataFrame):
        return [column for column, dtype in table.schema.items() if dtype.is_temporal()]
    return []


_ADVICE = "Turn them into numbers, in a unit of your choice."
