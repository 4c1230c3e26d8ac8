"""A network on the device."""

from sksg.backends.arrays.network.sweeper import SweepingNetwork
from sksg.backends.cuda.linear import CudaLinear
from sksg.backends.cuda.problem import CudaProblem


class CudaNetwork(CudaProblem, SweepingNetwork):
    linear = CudaLinear
