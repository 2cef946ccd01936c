"""New rules: what they can test, the search for the next one, and their source."""
