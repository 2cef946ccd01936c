"""Crisp thresholds and their intervals, from the model's labels."""
