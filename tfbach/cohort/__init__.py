"""Samples and cohorts: folders, manifests, BACH, checks, splits and synthetic data."""
