"""Annotation files of ImageScope, ASAP and QuPath, read into one type of region."""
