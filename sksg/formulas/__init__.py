"""Losses and penalties as plain scalar functions that every backend compiles.

To stay within what a GPU compiler accepts, a formula takes scalars or arrays, uses `math`, and
writes constants inside expressions (`x if c else 0.0`) instead of assigning or returning them bare.
"""
