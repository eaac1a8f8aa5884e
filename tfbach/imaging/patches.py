"""A region's upright pixels, read patch by patch so that it is never held whole."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tfbach.errors import TfbachError
from tfbach.imaging.regions import Region, region_layout
from tfbach.imaging.shapes import PATCH, scaled_size
from tfbach.imaging.slides import Slide


def read_patches(slide: Slide, region: Region, zoom: float, start: int, stop: int) -> np.ndarray:
    """Returns patches `start` to `stop` of a placed region's grid, counted row by row.

    The range is that of a slice, so `stop` may lie past the last patch.
    """
    layout = region_layout(region, zoom)
    corners = layout.corners[start:stop]
    patches = np.empty((len(corners), PATCH, PATCH, 3), np.uint8)
    with _naming(region):
        for patch, corner in zip(patches, corners, strict=True):
            patch[:] = slide.window(corner, layout.axes, (PATCH, PATCH))
    return patches


def region_picture(slide: Slide, region: Region, zoom: float, max_side: int) -> np.ndarray:
    """Returns a placed region's upright crop, no larger than `max_side` either way."""
    layout = region_layout(region, zoom)
    rows, cols = layout.grid
    side = min(PATCH, max_side / max(rows, cols))
    with _naming(region):
        if region.mosaic:
            side = max(1, int(side))
            axes = layout.axes * PATCH / side
            cells = [slide.window(corner, axes, (side, side)) for corner in layout.corners]
            return np.vstack([np.hstack(cells[row * cols :][:cols]) for row in range(rows)])
        height, width = scaled_size(layout.grid, side)
        axes = layout.axes * (cols * PATCH / width, rows * PATCH / height)
        return slide.window(layout.corners[0], axes, (height, width))


@contextmanager
def _naming(region: Region) -> Iterator[None]:
    try:
        yield
    except TfbachError as error:
        raise TfbachError(f"Reading region {region.id} of {error}") from error
