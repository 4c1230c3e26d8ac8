"""`Sampler`'s long draws, made on the device."""

import cupy
import numpy as np

from sksg.backends.cuda.bridge import for_each
from sksg.backends.cuda.lanes import first_item, item_stride
from sksg.core.problem import Array
from sksg.core.sampler import Sampler
from sksg.formulas.random import is_kept, permuted


def laps(rows: Array, count: int, sampler: Sampler) -> Array:
    order = cupy.empty(count, np.uint32)
    for done in range(0, count, len(rows)):
        lap = order[done : done + len(rows)]
        for_each(_permute, len(lap), rows, len(rows), sampler.seed, sampler.next_draw(), lap)
    return order


def subset(n: int, size: int, sampler: Sampler) -> Array:
    """Return `size` distinct numbers below `n`, in rising order."""
    for_each(
        _permute,
        size,
        cupy.empty(0, np.uint32),
        n,
        sampler.seed,
        sampler.next_draw(),
        out := cupy.empty(size, np.uint32),
    )
    return cupy.sort(out)


def bernoulli_sample(probabilities: Array, sampler: Sampler) -> tuple[Array, Array]:
    kept = cupy.empty(len(probabilities), bool)
    for_each(_keep, len(kept), cupy.ascontiguousarray(probabilities), sampler.seed, sampler.next_draw(), kept)
    places = cupy.flatnonzero(kept)
    return places, 1 / cupy.fmin(probabilities[places], 1.0)


def _permute(rows: Array, n: int, seed: int, draw: int, lap: Array) -> None:
    """No `rows` stand for the numbers below `n`."""
    for i in range(first_item(), lap.size, item_stride()):
        place = permuted(i, n, seed, draw)
        lap[i] = rows[place] if rows.size > 0 else np.uint32(place)


def _keep(probabilities: Array, seed: int, draw: int, kept: Array) -> None:
    for i in range(first_item(), kept.size, item_stride()):
        kept[i] = is_kept(probabilities[i] if probabilities[i] < 1 else 1.0, seed, draw, i)
