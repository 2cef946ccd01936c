"""A traced rule: its comparisons, and the ways in which their outcomes lead to a vote."""
