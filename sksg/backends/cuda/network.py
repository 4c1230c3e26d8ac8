"""A network on the device."""

from sksg.backends.arrays.network.problem import NetworkProblem
from sksg.backends.cuda.linear import CudaLinear
from sksg.backends.cuda.problem import CudaProblem


class CudaNetwork(CudaProblem, NetworkProblem):
    linear = CudaLinear
