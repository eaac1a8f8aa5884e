"""Frozen networks that turn a patch into features."""
