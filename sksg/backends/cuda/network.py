"""A network on the device."""

from sksg.backends.cuda.linear import CudaLinear
from sksg.backends.cuda.problem import CudaProblem
from sksg.backends.network.problem import NetworkProblem


class CudaNetwork(CudaProblem, NetworkProblem):
    linear = CudaLinear
