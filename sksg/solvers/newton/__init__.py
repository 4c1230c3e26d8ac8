"""Newton's method for linear models. It is the `newton` solver, and checks every other's result."""
