"""Tiled TIFFs that tifffile reads, tile by tile."""

import functools
import math
import threading
from pathlib import Path

import numpy as np
from tifffile import TiffFile, TiffPage

from tfbach.errors import TfbachError
from tfbach.imaging.shapes import Size
from tfbach.imaging.tiffs import check_colours, tiff_mpp, tiff_rgb

CACHE_BYTES = 128 * 2**20


class TiffPyramid:
    """A `Pyramid` of a TIFF's tiled pages."""

    origin = (0, 0)

    def __init__(self, path: Path) -> None:
        self._tiff = TiffFile(path)
        try:
            self._levels = _levels(self._tiff)
            self.mpp = tiff_mpp(self._tiff)
        except BaseException:
            self._tiff.close()
            raise
        finest = self._levels[0]
        self.size = finest.imagelength, finest.imagewidth
        self.downsamples = [_downsample(finest, page) for page in self._levels]
        self._file_lock = threading.Lock()
        tiles = CACHE_BYTES // (3 * finest.tilelength * finest.tilewidth)
        self._tile = functools.lru_cache(max(4, tiles))(self._decode_tile)

    def read(self, level: int, left: int, top: int, size: Size) -> np.ndarray:
        """Returns RGB pixels, placed in that level's coordinates. Unscanned area is white."""
        page = self._levels[level]
        pixels = np.full((*size, 3), 255, np.uint8)
        for row, to_y, from_y in _spans(top, size[0], page.tilelength, page.imagelength):
            for col, to_x, from_x in _spans(left, size[1], page.tilewidth, page.imagewidth):
                tile = self._tile(level, row, col)
                if tile is not None:
                    pixels[to_y, to_x] = tile[from_y, from_x]
        return pixels

    def close(self) -> None:
        """Releases the file."""
        self._tile.cache_clear()
        self._tiff.close()

    def _decode_tile(self, level: int, row: int, col: int) -> np.ndarray | None:
        page = self._levels[level]
        rows = math.ceil(page.imagelength / page.tilelength)
        cols = math.ceil(page.imagewidth / page.tilewidth)
        planes = []
        for plane in range(page.shaped[0]):
            index = (plane * rows + row) * cols + col
            offset, length = page.dataoffsets[index], page.databytecounts[index]
            if not (offset and length):
                return None
            with self._file_lock:
                self._tiff.filehandle.seek(offset)
                data = self._tiff.filehandle.read(length)
            if len(data) < length:
                raise ValueError("a tile runs past the end of the file")
            planes.append(page.decode(data, index, jpegtables=page.jpegtables)[0][0])
        return tiff_rgb(np.dstack(planes), page)


def _spans(start: int, length: int, tile: int, limit: int) -> list[tuple[int, slice, slice]]:
    """Lists the tiles along one axis, each with its span in the window and in itself."""
    first, last = max(start, 0), min(start + length, limit)
    spans = []
    for index in range(first // tile, math.ceil(last / tile)) if first < last else ():
        edge = index * tile
        low, high = max(first, edge), min(last, edge + tile)
        spans.append((index, slice(low - start, high - start), slice(low - edge, high - edge)))
    return spans


def _downsample(finest: TiffPage, page: TiffPage) -> float:
    return (finest.imagelength / page.imagelength + finest.imagewidth / page.imagewidth) / 2


def _levels(tiff: TiffFile) -> list[TiffPage]:
    first = tiff.series[0]
    finest = first.keyframe
    if not finest.is_tiled:
        raise TfbachError(
            "It is a TIFF with no tiles, so not a slide. Save it as a tiled, pyramidal TIFF."
        )
    if first.size > finest.size:
        raise TfbachError("It has several planes or channels. Export it as one RGB slide.")
    levels = [level.keyframe for level in first.levels if level.keyframe.is_tiled]
    for page in levels:
        check_colours(page)
        _ = page.decode  # Built on first use, which is not thread-safe.
    return levels
