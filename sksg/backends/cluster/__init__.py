"""Data in Dask's blocks. Each block runs the CPU's kernels where it lies, on the active scheduler."""
