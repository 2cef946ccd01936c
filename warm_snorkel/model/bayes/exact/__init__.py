"""The rules as exact, once their thresholds are right: a softmax model in Laplace's approximation."""
