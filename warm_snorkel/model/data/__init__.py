"""The pool of rows, and its encoding as arrays."""
