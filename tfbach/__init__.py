"""Classify breast histology images and slide regions as sequences of patches."""
