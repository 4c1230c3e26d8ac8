"""Device functions: a thread's place, and sums over the 32 lanes of a warp."""

import math
from typing import Any

from cupyx import jit

from sksg.core.problem import Array

_ENTRIES_PER_LANE = 4


def thread() -> int:
    return int(jit.threadIdx.x)


def threads() -> int:
    return int(jit.blockDim.x)


def first_item() -> int:
    return int(jit.blockIdx.x) * threads() + thread()


def item_stride() -> int:
    return int(jit.gridDim.x) * threads()


def lanes_for(row_size: float) -> int:
    """On the host, return how many lanes share a row: a power of two, which leaves each a few entries."""
    return min(32, 1 << max(0, math.ceil(math.log2(row_size / _ENTRIES_PER_LANE))))


def group_sum(value: Any, lanes: int) -> float:
    """Sum within each group of so many lanes, a power of two. All lanes must call it, and all get a sum."""
    for level in jit.range(5, unroll=True):
        if 16 >> level < lanes:
            value += jit.shfl_xor_sync(0xFFFFFFFF, value, 16 >> level, width=32)
    return value


def add_up(totals: Array, place: int, value: float) -> None:
    """Add every thread's value to one total. All lanes must call it."""
    value = group_sum(value, 32)
    if thread() % 32 == 0 and value != 0:
        jit.atomic_add(totals, place, value)
