"""A network on the CPU."""

from sksg.backends.arrays.network.sweeper import SweepingNetwork
from sksg.backends.cpu.linear import CpuLinear
from sksg.backends.cpu.passes.device import CPU


class CpuNetwork(SweepingNetwork):
    device = CPU
    linear = CpuLinear
