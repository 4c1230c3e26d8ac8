"""Linear models on the CPU, with Numba."""

from sksg.backends.cpu.rows import elementary
