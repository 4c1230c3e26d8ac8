"""Array code, which NumPy and CuPy both run."""
