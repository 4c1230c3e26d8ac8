"""A linear model over a dense or CSR matrix in memory, on the CPU."""

from collections.abc import Callable
from typing import Any

from sksg.backends.arrays.linear import ArrayLinear
from sksg.backends.cpu.dual.ascent import DualSweeper
from sksg.backends.cpu.passes.linear import CpuPasses
from sksg.backends.cpu.stream.epochs import OnlineSweeper
from sksg.backends.cpu.sweeps.sweeper import sweeper
from sksg.core.problem import Array
from sksg.core.sweep import Ascent, Sweep, SweepResult


class CpuLinear(CpuPasses):
    """Adds the three kinds of sweep."""

    def _sweeper(self, sweep: Sweep, importances: Array) -> Callable[[Array, Array], SweepResult]:
        return sweeper(self, sweep, importances)

    def dual_sweeper(self, x: Array, smoothing: float = 0.0) -> Callable[[Array], Ascent]:
        self._check_vectors(x)
        return DualSweeper(self, x, smoothing)

    def online_sweeper(
        self, x: Array, rate: float, memory: float, state: dict[str, Any]
    ) -> Callable[[Array], float]:
        return OnlineSweeper(self, x, rate, memory, state)


class SmallLinear(ArrayLinear, CpuLinear):
    """Compiles its sweeps alone, and leaves the passes to array code."""

    device = ArrayLinear.device._replace(put=CpuLinear.device.put)  # So sweeps share their machine code.
