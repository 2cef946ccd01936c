"""The rules as hints: a Gaussian process whose mean they are, fitted by expectation propagation."""
