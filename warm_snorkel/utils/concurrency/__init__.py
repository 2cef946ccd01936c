"""What threads share: a model, the number of BLAS threads and the global random generators."""
