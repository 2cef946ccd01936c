"""A traced rule: its expressions and comparisons, and their evaluation."""
