"""Prompts and printed summaries."""
