"""Newton's method for linear models. It is the `newton` solver, and the check of every other solver's result."""
