"""Slides that OpenSlide reads."""

import ctypes
import functools
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from openslide import OpenSlideError, lowlevel

from tfbach.imaging.resolution import stated_mpp
from tfbach.imaging.shapes import Size

# Holds the tiles under two rows of the widest regions, so that each tile is decoded once.
CACHE_BYTES = 256 * 2**20


@functools.cache
def _tile_cache() -> Any:
    """Returns the one cache of decoded tiles, so that memory does not grow with open slides."""
    return lowlevel.cache_create(CACHE_BYTES)


class OpenSlidePyramid:
    """A `Pyramid` on an OpenSlide handle, which closes itself when its last reader lets go."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle: Any = self._open()
        width, height = lowlevel.get_level_dimensions(self._handle, 0)
        self.size = height, width
        self.mpp = stated_mpp(self._property("mpp-x"), self._property("mpp-y"))
        self.origin = int(self._property("bounds-x") or 0), int(self._property("bounds-y") or 0)
        levels = range(lowlevel.get_level_count(self._handle))
        self.downsamples = [lowlevel.get_level_downsample(self._handle, i) for i in levels]

    def read(self, level: int, left: int, top: int, size: Size) -> np.ndarray:
        """Returns RGB pixels, placed in that level's coordinates. Unscanned area is white."""
        x, y = (round(edge * self.downsamples[level]) for edge in (left, top))
        try:
            return _read(self._handle, level, x, y, size)
        except OpenSlideError:
            # A handle stays failed after one error, which may have been another read's.
            fresh = self._open()
            pixels = _read(fresh, level, x, y, size)
            self._handle = fresh
            return pixels

    def close(self) -> None:
        """Releases the file."""
        self._handle = None

    def _open(self) -> Any:
        handle = lowlevel.open(self._path)
        lowlevel.set_cache(handle, _tile_cache())
        return handle

    def _property(self, name: str) -> str | None:
        return lowlevel.get_property_value(self._handle, f"openslide.{name}")


def _read(handle: Any, level: int, x: int, y: int, size: Size) -> np.ndarray:
    bgra = np.empty((*size, 4), np.uint8)
    # The public read_region goes on to build a Pillow image, holding the GIL while it does.
    buffer = bgra.ctypes.data_as(ctypes.POINTER(ctypes.c_uint32))
    lowlevel._read_region(handle, buffer, x, y, level, size[1], size[0])
    rgb = cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB)
    if bgra.view(np.uint32).min() < 0xFF000000:
        # The colours are premultiplied, so adding what is transparent lays them over white.
        rgb += cv2.cvtColor(~cv2.extractChannel(bgra, 3), cv2.COLOR_GRAY2RGB)
    return rgb
