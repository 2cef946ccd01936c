"""One file for each command, and their shared options."""
