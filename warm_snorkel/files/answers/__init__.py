"""The answers file: an id column and `label`, kept by hand or by `warm ask`."""
