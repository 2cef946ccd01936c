"""Traced rules as smooth functions of their standardised parameters."""
