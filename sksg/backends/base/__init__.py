"""What the backends that hold a matrix have in common."""
