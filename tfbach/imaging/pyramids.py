"""Resampling any turned and scaled window of a pyramid of images, in bounded memory."""

import math
from typing import Protocol

import cv2
import numpy as np

from tfbach.imaging.shapes import Size

# The longest side, in a level's pixels, of the part of a window that is resampled at once.
_BLOCK = 1024
# Bicubic interpolation reaches two pixels to each side.
_MARGIN = 3
# Nominal 20× and 40× differ by a percent or two between scanners, and between levels of a slide.
_SLACK = 1.03


class Pyramid(Protocol):
    """A slide's pixels at one or more levels, finest first. Reads are thread-safe."""

    size: Size
    mpp: float | None
    origin: tuple[int, int]
    downsamples: list[float]

    def read(self, level: int, left: int, top: int, size: Size) -> np.ndarray:
        """Returns RGB pixels, placed in that level's coordinates. Unscanned area is white."""

    def close(self) -> None:
        """Releases the file."""


def resample(pyramid: Pyramid, corner: np.ndarray, axes: np.ndarray, size: Size) -> np.ndarray:
    """Returns a window, read from the coarsest level that has all its detail.

    Args:
        pyramid: The source.
        corner: The window's top left corner at the finest level, as (x, y).
        axes: Columns are the steps at the finest level for one pixel to the right and down.
        size: The window's height and width in its own pixels.
    """
    step = np.hypot(*axes).max()
    level = max(i for i, d in enumerate(pyramid.downsamples) if i == 0 or d <= step * _SLACK)
    downsample = pyramid.downsamples[level]
    corner, axes = corner / downsample, axes / downsample
    samples = math.ceil(step / downsample / _SLACK)
    side = max(1, _BLOCK // samples)
    window = np.empty((*size, 3), np.uint8)
    for top in range(0, size[0], side):
        for left in range(0, size[1], side):
            block = window[top : top + side, left : left + side]
            start = corner + axes @ (left, top)
            block[:] = _resample_block(pyramid, level, start, axes, block.shape[:2], samples)
    return window


def _resample_block(
    pyramid: Pyramid, level: int, corner: np.ndarray, axes: np.ndarray, size: Size, samples: int
) -> np.ndarray:
    """Makes each pixel the mean of `samples` × `samples` points, so fine detail cannot alias."""
    height, width = size
    reach = corner + np.array([(0, 0), (width, 0), (0, height), (width, height)]) @ axes.T
    left, top = (math.floor(low) - _MARGIN for low in reach.min(axis=0))
    right, bottom = (math.ceil(high) + _MARGIN for high in reach.max(axis=0))
    source = pyramid.read(level, left, top, (bottom - top, right - left))
    fine = axes / samples
    # OpenCV counts from the centres of pixels, and `corner` from their edges.
    first = corner + fine @ (0.5, 0.5) - (left + 0.5, top + 0.5)
    # Linear interpolation alone would make turned regions visibly softer than upright ones.
    kernel = cv2.INTER_CUBIC if samples == 1 else cv2.INTER_LINEAR
    points = cv2.warpAffine(
        source,
        np.column_stack([fine, first]),
        (width * samples, height * samples),
        flags=kernel | cv2.WARP_INVERSE_MAP,
    )
    return cv2.resize(points, (width, height), interpolation=cv2.INTER_AREA)
