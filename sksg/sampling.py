"""Random row numbers, the same on every backend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from sksg.jit import Kernel
from sksg.problem import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Sampler:
    """A counter-based generator, so that its whole state is two integers."""

    seed: int
    draws: int = 0
    _identity: Array = field(default_factory=lambda: np.empty(0, np.uint32), repr=False)

    def shuffled(self, rows: Array) -> Array:
        """Return a shuffled copy of row numbers."""
        out = rows.astype(np.uint32)
        _bound_shuffle()(out, self.seed, self._next())
        return out

    def with_replacement(self, n: int, size: int) -> Array:
        out = np.empty(size, np.uint32)
        _fill(out, n, self.seed, self._next())
        return out

    def subset(self, n: int, size: int) -> Array:
        """Return `size` distinct numbers below `n` in random order, in time proportional to `size`."""
        if len(self._identity) != n:
            self._identity = np.arange(n, dtype=np.uint32)
        out = np.empty(min(size, n), np.uint32)
        _pick(out, self._identity, self.seed, self._next())
        return out

    def by_chance(self, chances: Array) -> tuple[Array, Array]:
        """Keep each place with its own chance. Return those kept, and one over their chances."""
        places, boosts = np.empty(len(chances), np.intp), np.empty(len(chances))
        count = _keep(chances, places, boosts, self.seed, self._next())
        return places[:count], boosts[:count]

    def integer(self, n: int) -> int:
        return int(self.with_replacement(n, 1)[0])

    def _next(self) -> int:
        self.draws += 1
        return self.draws


@register_jitable
def _mix(z: int) -> int:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@register_jitable
def _below(n: int, seed: int, draw: int, i: int) -> int:
    """Return number `i` of a draw, uniform below `n`: the high word of a random 64-bit number times `n`."""
    stream = _mix(_mix(uint64(seed) + _GOLDEN) + uint64(draw) * _GOLDEN)
    bits, half = _mix(stream + uint64(i) * _GOLDEN), uint64(32)
    return ((bits >> half) * uint64(n) + ((bits & uint64(0xFFFFFFFF)) * uint64(n) >> half)) >> half


@Kernel
def _fill(out: Array, n: int, seed: int, draw: int) -> None:
    for i in range(len(out)):
        out[i] = _below(n, seed, draw, i)


@Kernel
def _keep(chances: Array, places: Array, boosts: Array, seed: int, draw: int) -> int:
    count = 0
    for i in range(len(chances)):
        chance = chances[i] if chances[i] < 1 else 1.0
        places[count], boosts[count] = i, 1 / chance
        count += _below(2**31, seed, draw, i) + 1 <= chance * 2**31
    return count


@Kernel
def _shuffle(rows: Array, seed: int, draw: int) -> None:
    for i in range(len(rows)):
        j = _below(i + 1, seed, draw, i)
        rows[i], rows[j] = rows[j], rows[i]


@cache
def _bound_shuffle() -> Callable[[Array, int, int], None]:
    return _shuffle.bound(np.empty(0, np.uint32), 0, 0)


@Kernel
def _pick(out: Array, identity: Array, seed: int, draw: int) -> None:
    """Run the first steps of a shuffle, then put `identity` back in order."""
    for i in range(len(out)):
        j = uint64(i) + _below(len(identity) - i, seed, draw, i)
        out[i], identity[j] = identity[j], identity[i]
    for i in range(len(out)):
        identity[i], identity[out[i]] = i, out[i]
