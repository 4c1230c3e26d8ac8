"""Where the user's values are, told without importing CuPy or Dask."""

from typing import Any


def on_gpu(values: Any) -> bool:
    return type(values).__module__.startswith("cupyx.") or hasattr(values, "__cuda_array_interface__")


def is_lazy(values: Any) -> bool:
    return hasattr(type(values), "to_delayed")
