"""A network on the CPU."""

from sksg.backends.arrays.network.problem import NetworkProblem
from sksg.backends.cpu.linear import CpuLinear
from sksg.backends.cpu.passes.device import CPU


class CpuNetwork(NetworkProblem):
    device = CPU
    linear = CpuLinear
