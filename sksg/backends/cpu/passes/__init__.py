"""Passes over many rows that leave the model as it is."""
