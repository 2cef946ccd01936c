"""What a fitted model says of its rules, its answers and itself."""
