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
        for_each(_permute, len(lap), rows, sampler.seed, sampler.next_draw(), lap)
    return order


def bernoulli_sample(probabilities: Array, sampler: Sampler) -> tuple[Array, Array]:
    kept = cupy.empty(len(probabilities), bool)
    for_each(_keep, len(kept), cupy.ascontiguousarray(probabilities), sampler.seed, sampler.next_draw(), kept)
    places = cupy.flatnonzero(kept)
    return places, 1 / cupy.fmin(probabilities[places], 1.0)


def _permute(rows: Array, seed: int, draw: int, lap: Array) -> None:
    for i in range(first_item(), lap.size, item_stride()):
        lap[i] = rows[permuted(i, int(rows.size), seed, draw)]


def _keep(probabilities: Array, seed: int, draw: int, kept: Array) -> None:
    for i in range(first_item(), kept.size, item_stride()):
        kept[i] = is_kept(probabilities[i] if probabilities[i] < 1 else 1.0, seed, draw, i)
