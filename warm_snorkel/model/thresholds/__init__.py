"""Crisp thresholds and their intervals, from the model's labels."""

from warm_snorkel.model.thresholds.search import refine_thresholds, threshold_intervals

__all__ = ["refine_thresholds", "threshold_intervals"]
