"""Many small steps in one compiled call."""
