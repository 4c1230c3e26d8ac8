"""Implementations of `Problem`, and the choice between them."""
