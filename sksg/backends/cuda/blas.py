"""Stacks of matrix products on cuBLAS. `cupy.matmul` would first copy any view that is not C-ordered."""

import cupy
import numpy as np

from sksg.core.problem import Array

_AS_IT_IS, _TRANSPOSED = 0, 1  # cuBLAS's operations.


def matmul(a: Array, b: Array) -> Array:
    """Both have three dimensions and one float dtype, and each of their matrices is contiguous one way."""
    (count, height, inner), width, dtype = a.shape, b.shape[2], a.dtype
    out, cublas = cupy.empty((count, height, width), dtype), cupy.cuda.cublas
    handle, factors = cupy.cuda.get_cublas_handle(), np.array([1, 0], dtype)
    one, zero = factors.ctypes.data, factors.ctypes.data + dtype.itemsize
    gemm = cublas.sgemmStridedBatched if dtype == np.float32 else cublas.dgemmStridedBatched
    # cuBLAS is column-major, so it is asked for the transpose: b' a'.
    (first, *left), (second, *right), (_, *result) = map(_transpose, (b, a, out))
    gemm(handle, first, second, width, height, inner, one, *left, *right, zero, *result, count)
    return out


def _transpose(stack: Array) -> tuple[int, int, int, int]:
    """Describe the transposes to cuBLAS: the operation, the address, the leading dimension and the stride."""
    (_, height, width), address = stack.shape, stack.data.ptr  # type: ignore[attr-defined]
    between, down, across = (stride // stack.itemsize for stride in stack.strides)
    if across == 1 or width == 1:
        return _AS_IT_IS, address, down if height > 1 else width, between
    return _TRANSPOSED, address, across, between
