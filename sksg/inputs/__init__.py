"""Turn what users hold into checked matrices, targets and weights."""
