"""Linear models on the CPU, with Numba."""

from sksg.backends.cpu import elementary  # noqa: F401 (gives the formulas their compiled exp and log)
