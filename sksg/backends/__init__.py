"""Implementations of `sksg.problem.Problem`."""
