"""Losses, penalties and random numbers as plain scalar functions that every backend compiles.

To stay within what `cupyx.jit` accepts, a formula takes scalars or arrays, uses `math`, keeps each
variable to one type, and has no `in` and no chained comparison.
"""
