"""The GPU as a `Device`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy

from sksg.backends.arrays.losses import ArrayLosses
from sksg.backends.base.data import Device
from sksg.backends.cuda.layers import CudaLayers
from sksg.backends.cuda.matrix import take_rows
from sksg.backends.cuda.moments import column_moments

CUDA = Device(
    cupy, cupy.asarray, cupy.asnumpy, lambda: ArrayLosses(cupy), column_moments, CudaLayers, take_rows
)


@contextmanager
def working_on(X: Any) -> Iterator[None]:
    """Use the device that holds `X`, or else the current one, and explain what it lacks."""
    if not cupy.is_available():
        raise RuntimeError(
            "backend='cupy' found no GPU. Check the NVIDIA driver with nvidia-smi, and that CuPy's build "
            "matches it; or set backend='numpy'."
        )
    held = getattr(X, "indptr", X)
    try:
        with held.device if isinstance(held, cupy.ndarray) else cupy.cuda.Device():
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise MemoryError(
            f"The GPU has too little memory ({error}). Use float32, give partial_fit the data in chunks, "
            "or set backend='numpy'."
        ) from error
