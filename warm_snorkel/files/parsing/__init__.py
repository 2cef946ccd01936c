"""File formats to typed columns."""
