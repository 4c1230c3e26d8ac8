"""Linear models on the CPU, with Numba."""

from sksg.backends.cpu.rows import elementary as elementary  # Registers the fast `exp` and `log`.
