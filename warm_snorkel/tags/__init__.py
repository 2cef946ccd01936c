"""Several tags on a row: a binary model for each, on one pool."""
