"""Symbolic numbers, tensors, durations and counts, and the exploration of a body's paths."""
