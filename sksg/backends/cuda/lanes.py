"""Device functions: a thread's place, and sums over a warp of 32 lanes."""

from typing import Any

from cupyx import jit

from sksg.core.problem import Array


def thread() -> int:
    return int(jit.threadIdx.x)


def threads() -> int:
    return int(jit.blockDim.x)


def first_item() -> int:
    return int(jit.blockIdx.x) * threads() + thread()


def item_stride() -> int:
    return int(jit.gridDim.x) * threads()


def warp_sum(value: Any) -> float:
    """All lanes must call it, and all get the sum."""
    for level in range(5):
        value += jit.shfl_xor_sync(0xFFFFFFFF, value, 16 >> level, width=32)
    return value


def add_up(totals: Array, place: int, value: float) -> None:
    """Add every thread's value to one total. All lanes must call it."""
    value = warp_sum(value)
    if thread() % 32 == 0 and value != 0:
        jit.atomic_add(totals, place, value)
