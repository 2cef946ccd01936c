"""Write the refined numbers back into a copy of the rules file."""
