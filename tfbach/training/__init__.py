"""Fitting, cross-validation, search, baselines and tracking."""
