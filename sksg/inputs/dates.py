"""Refuse dates and durations. Their numbers depend on a unit that may differ from one call to the next."""

from datetime import date, time, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

_TEMPORAL = (date, time, timedelta, np.datetime64, np.timedelta64)
_ADVICE = "Turn them into numbers, in a unit of your choice."


def refuse_dates(values: Any, name: str) -> None:
    pyarrow = nw.dependencies.get_pyarrow()
    values = pyarrow.table(values) if pyarrow and isinstance(values, pyarrow.RecordBatch) else values
    if nw.dependencies.is_pandas_dataframe(values):  # Its schema would take as long as a small fit.
        suspects = (k for k, dtype in enumerate(values.dtypes) if dtype.kind in "mMO")
        columns = [values.columns[k] for k in suspects if _holds_dates(np.asarray(values.iloc[:, k]))]
    elif isinstance(table := nw.from_native(values, pass_through=True), nw.LazyFrame):
        raise ValueError(f"{name} is a lazy table, {type(values).__name__}. Call collect() on it first.")
    elif isinstance(table, nw.DataFrame):
        columns = [column for column, dtype in table.schema.items() if dtype.is_temporal()]
    elif sparse.issparse(values) or not _holds_dates(array := np.asarray(values)):
        return
    elif array.dtype != object and np.isnat(array).any():
        raise ValueError(f"Input {name} has missing values (NaT) in dates or durations. {_ADVICE}")
    else:
        raise ValueError(f"Input {name} holds dates or durations. {_ADVICE}")
    if columns:
        raise ValueError(f"Column {columns[0]!r} of {name} holds dates or durations. {_ADVICE}")


def _holds_dates(array: np.ndarray) -> bool:
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    return any(issubclass(kind, _TEMPORAL) or kind.__name__ == "Period" for kind in kinds)
