"""A multilayer perceptron, as array code that runs on any `Device`."""
