"""The soft labeling function: its decorator, parameters and votes."""
