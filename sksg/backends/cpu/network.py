"""A network on the CPU."""

from sksg.backends.cpu.device import CPU
from sksg.backends.cpu.linear import CpuLinear
from sksg.backends.network.problem import NetworkProblem


class CpuNetwork(NetworkProblem):
    device = CPU
    linear = CpuLinear
