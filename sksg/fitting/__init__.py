"""Run a solver: its budget, when it stops, and the record."""
