"""Random row numbers, the same on every backend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numba import uint64

from sksg.compiling.jit import Kernel
from sksg.formulas.random import below, is_kept, permuted

Array = np.ndarray

_LONG = 2**20


def is_long(n_rows: int) -> bool:
    """Return whether `laps` uses a formula that a device can run for all places at once."""
    return n_rows >= _LONG


@dataclass
class Sampler:
    """A counter-based generator, so that its whole state is two integers."""

    seed: int
    draws: int = 0
    _identity: Array = field(default_factory=lambda: np.empty(0, np.uint32), repr=False)

    def shuffled(self, rows: Array) -> Array:
        """Return a shuffled copy of row numbers."""
        out = rows.astype(np.uint32)
        _bound_shuffle()(out, self.seed, self.next_draw())
        return out

    def laps(self, rows: Array, count: int) -> Array:
        """Return the first `count` rows of one shuffle after another."""
        n = len(rows)
        if count > n:
            return np.concatenate([self.laps(rows, min(n, count - done)) for done in range(0, count, n)])
        if not is_long(n):
            return self.shuffled(rows) if count == n else rows[self.subset(n, count)]
        out = np.empty(count, np.uint32)
        _permute(out, n, self.seed, self.next_draw())
        return rows.take(out)

    def with_replacement(self, n: int, size: int) -> Array:
        out = np.empty(size, np.uint32)
        _fill(out, n, self.seed, self.next_draw())
        return out

    def subset(self, n: int, size: int) -> Array:
        """Return `size` distinct numbers below `n` in random order, in time proportional to `size`."""
        if len(self._identity) != n:
            self._identity = np.arange(n, dtype=np.uint32)
        out = np.empty(min(size, n), np.uint32)
        _pick(out, self._identity, self.seed, self.next_draw())
        return out

    def bernoulli_sample(self, probabilities: Array) -> tuple[Array, Array]:
        """Keep each place with its own probability. Return those kept, and one over their probabilities."""
        places, importances = np.empty(len(probabilities), np.intp), np.empty(len(probabilities))
        count = _keep(probabilities, places, importances, self.seed, self.next_draw())
        return places[:count], importances[:count]

    def integer(self, n: int) -> int:
        return int(self.with_replacement(n, 1)[0])

    def next_draw(self) -> int:
        self.draws += 1
        return self.draws


@Kernel
def _fill(out: Array, n: int, seed: int, draw: int) -> None:
    for i in range(len(out)):
        out[i] = below(n, seed, draw, i)


@Kernel
def _permute(out: Array, n: int, seed: int, draw: int) -> None:
    for i in range(len(out)):
        out[i] = permuted(i, n, seed, draw)


@Kernel
def _keep(probabilities: Array, places: Array, importances: Array, seed: int, draw: int) -> int:
    count = 0
    for i in range(len(probabilities)):
        probability = probabilities[i] if probabilities[i] < 1 else 1.0
        places[count], importances[count] = i, 1 / probability
        count += is_kept(probability, seed, draw, i)
    return count


@Kernel
def _shuffle(rows: Array, seed: int, draw: int) -> None:
    for i in range(len(rows)):
        j = below(i + 1, seed, draw, i)
        rows[i], rows[j] = rows[j], rows[i]


@cache
def _bound_shuffle() -> Callable[[Array, int, int], None]:
    return _shuffle.bound(np.empty(0, np.uint32), 0, 0)


@Kernel
def _pick(out: Array, identity: Array, seed: int, draw: int) -> None:
    """Run the first steps of a shuffle, then put `identity` back in order."""
    for i in range(len(out)):
        j = uint64(i) + below(len(identity) - i, seed, draw, i)
        out[i], identity[j] = identity[j], identity[i]
    for i in range(len(out)):
        identity[i], identity[out[i]] = i, out[i]
