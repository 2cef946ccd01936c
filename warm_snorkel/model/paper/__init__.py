"""Algorithm 1 of the WARM paper, as published."""
