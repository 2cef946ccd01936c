"""What the commands share: a task from files and flags, its settings, and its model."""
