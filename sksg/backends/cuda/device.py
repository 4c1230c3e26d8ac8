"""The GPU as a `Device`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy

from sksg.backends.base.costs import Speed
from sksg.backends.base.data import Device
from sksg.backends.base.location import on_gpu
from sksg.backends.cuda.layers import CudaLayers
from sksg.backends.cuda.losses import CudaLosses
from sksg.backends.cuda.matrix import as_matrix, upload
from sksg.backends.cuda.moments import column_moments

# What the two cores of `Costs` would need in these terms, to be as fast as they are.
_CORES_BYTES, _CORES_FLOPS = 55e9, 250e9
_FLOAT32_LANES = 128  # Of a multiprocessor, since Ampere. Older ones have 64.

CUDA = Device(
    cupy,
    upload,
    cupy.asnumpy,
    CudaLosses,
    column_moments,
    CudaLayers,
    take_rows=lambda X, rows: as_matrix(X).fetch(rows),
    block=(2**25, 2**18),
)


@cache
def device_speed(number: int) -> Speed:
    """Go by the card's own figures: a consumer card does float64 at a 64th of its float32 rate."""
    facts = cupy.cuda.Device(number).attributes
    # Clocks are in kHz. Memory moves twice a cycle, and a multiply-add is two operations.
    bandwidth = 2e3 * facts["MemoryClockRate"] * facts["GlobalMemoryBusWidth"] / 8
    flops = 2e3 * facts["ClockRate"] * facts["MultiProcessorCount"] * _FLOAT32_LANES
    return Speed(bandwidth / _CORES_BYTES, flops / facts["SingleToDoublePrecisionPerfRatio"] / _CORES_FLOPS)


@contextmanager
def working_on(X: Any) -> Iterator[None]:
    """Use the device that holds `X`, or else the current one, and explain what it lacks."""
    if not cupy.is_available():
        raise RuntimeError(
            "backend='cupy' found no GPU. Check the NVIDIA driver with nvidia-smi, and that CuPy's build "
            "matches it; or set backend='numpy'."
        )
    try:
        with _device_of(X):
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise MemoryError(
            f"The GPU has too little memory ({error}). Use float32, give partial_fit the data in chunks, "
            "or set backend='numpy'."
        ) from error


def _device_of(X: Any) -> Any:
    if not on_gpu(X):
        return cupy.cuda.Device()
    held = X.data if hasattr(X, "tocsr") else X
    if isinstance(held, cupy.ndarray):
        return held.device
    address = held.__cuda_array_interface__["data"][0]  # It is null if the array is empty.
    return cupy.cuda.Device(cupy.cuda.runtime.pointerGetAttributes(address).device if address else None)
