"""Choose the penalty's strength, `alpha`, for the least held-out loss. Start reading at `choosing.py`."""
