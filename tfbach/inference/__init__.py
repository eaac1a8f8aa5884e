"""Predictions from a run, an export or a server."""
