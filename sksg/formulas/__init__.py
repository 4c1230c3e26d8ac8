"""Losses, penalties and random numbers as plain functions that every backend compiles.

To stay within what `cupyx.jit` accepts, a formula takes scalars or arrays, keeps each variable to one type,
and has no `in` and no chained comparison. A loss has no branches either, so that it also runs on arrays.
"""
