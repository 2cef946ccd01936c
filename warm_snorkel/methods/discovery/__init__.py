"""Snuba and IWS, which propose new labeling functions."""
