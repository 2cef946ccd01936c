"""Parameters that cannot be traced: the points at which a body is run, and the trace over them."""
