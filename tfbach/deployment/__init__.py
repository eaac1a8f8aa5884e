"""Exports: SavedModel for TF Serving and MLflow, and LiteRT for phones."""
