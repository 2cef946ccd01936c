"""What every method implements, and the choice of queries."""
