"""The Keras layers and graphs: preprocessing, encoders, heads and the whole model."""
