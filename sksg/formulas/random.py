"""Counter-based random numbers: each follows from its place alone, so any backend draws the same ones."""

import math
from typing import Any

from numpy import uint64

from sksg.compiling.inlining import inlined

_GOLDEN = uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(z: Any) -> Any:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inlined
def below(n: Any, seed: Any, draw: Any, i: Any) -> Any:
    """Return number `i` of a draw, uniform below `n`: the high word of a random 64-bit number times `n`."""
    stream = _mix(_mix(uint64(seed) + _GOLDEN) + uint64(draw) * _GOLDEN)
    bits, half = _mix(stream + uint64(i) * _GOLDEN), uint64(32)
    return ((bits >> half) * uint64(n) + ((bits & uint64(0xFFFFFFFF)) * uint64(n) >> half)) >> half


@inlined
def is_kept(probability: float, seed: int, draw: int, i: int) -> bool:
    return int(below(2**31, seed, draw, i)) + 1 <= probability * 2**31


@inlined
def _scramble(half: int, other: int, size: int, key: Any) -> int:
    shift = int((_mix(uint64(other) + key) >> uint64(32)) * uint64(size) >> uint64(32))
    return half + shift - (size if half + shift >= size else 0)


@inlined
def permuted(i: int, n: int, seed: int, draw: int) -> int:
    """Return place `i` of a random order of `range(n)`: a Feistel network (Black and Rogaway, 2002)."""
    key = _mix(_mix(uint64(seed) + _GOLDEN) + uint64(draw) * _GOLDEN)
    side = int(math.sqrt(float(n))) + 1
    while True:
        high, low = i // side, i % side
        for lap in range(2):
            high = _scramble(high, low, side, key + uint64(2 * lap) * _GOLDEN)
            low = _scramble(low, high, side, key + uint64(2 * lap + 1) * _GOLDEN)
        i = high * side + low
        if i < n:
            return i
