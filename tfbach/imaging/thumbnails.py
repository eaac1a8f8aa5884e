"""Small copies of pictures."""

import numpy as np
from PIL import Image

from tfbach.imaging.shapes import scaled_size


def shrunk(pixels: np.ndarray, max_side: int) -> np.ndarray:
    """Returns RGB pixels no larger than `max_side` either way, and at least one pixel wide."""
    size = pixels.shape[0], pixels.shape[1]
    if max(size) <= max_side:
        return pixels
    height, width = scaled_size(size, max_side / max(size))
    picture = Image.fromarray(pixels)
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))
