"""A frame's cells, exactly as Snorkel passes them to a labeling function."""
