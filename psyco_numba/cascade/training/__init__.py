"""Training a cascade: examples, gradients and the optimiser."""
