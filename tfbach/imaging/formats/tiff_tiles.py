"""Tiled TIFFs that tifffile reads."""

import functools
import math
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, TiffFile, TiffPageSeries

from tfbach.errors import TfbachError
from tfbach.imaging.formats.jpeg import check_jpeg
from tfbach.imaging.formats.tiff_colours import check_colours
from tfbach.imaging.formats.tiffs import (
    Scan,
    downsample,
    is_reduction,
    main_scan,
    open_tiff,
    page_size,
    tile_grid,
)
from tfbach.imaging.pyramids import Level, sampled_tiles


class TiffTiles:
    """`Tiles` from a TIFF's tiled pages. The orientation tag is ignored, as for plain images."""

    origin = (0, 0)
    properties: Mapping[str, str] = {}

    def __init__(self, path: Path) -> None:
        self._tiff = open_tiff(path)
        try:
            self._scan = main_scan(self._tiff)
            # Each level is one page, or one for each colour channel.
            self._pages: list[list[Any]] = [
                list(level) for level in _pyramid(self._tiff, self._scan)
            ]
        except BaseException:
            self._tiff.close()
            raise
        self.mpp = self._scan.mpp
        self.levels = [
            Level(
                page_size(page),
                (page.tilelength, page.tilewidth),
                downsample(page, self._scan.page),
            )
            for page in (pages[0].keyframe for pages in self._pages)
        ]
        self._file_lock = threading.Lock()

    def decode(self, level: int, row: int, col: int) -> np.ndarray | None:
        """Returns a tile as RGB, or None if the file leaves it out."""
        samples = self._samples(level, row, col)
        if samples is None:
            return None
        return self._scan.rgb(samples, self._pages[level][0].keyframe, self._white)

    def close(self) -> None:
        """Releases the file."""
        self._tiff.close()

    @functools.cached_property
    def _white(self) -> int:
        return self._scan.white(sampled_tiles(self.levels, self._samples))

    def _samples(self, level: int, row: int, col: int) -> np.ndarray | None:
        planes = []
        for page in self._pages[level]:
            tags = page.keyframe
            rows, cols = tile_grid(tags)
            for plane in range(tags.shaped[0]):
                index = (plane * rows + row) * cols + col
                offset, length = page.dataoffsets[index], page.databytecounts[index]
                if not (offset and length):
                    return None
                with self._file_lock:
                    self._tiff.filehandle.seek(offset)
                    data = self._tiff.filehandle.read(length)
                if len(data) < length:
                    raise ValueError("a tile runs past the end of the file")
                if tags.compression == COMPRESSION.JPEG:
                    check_jpeg(data, page.jpegtables)
                samples, _, _ = tags.decode(data, index, jpegtables=page.jpegtables)
                planes.append(np.asarray(samples)[0])
        return planes[0] if len(planes) == 1 else np.dstack(planes)


def _pyramid(tiff: TiffFile, scan: Scan) -> list[TiffPageSeries]:
    """Returns the levels of a scan, finest first."""
    if not scan.page.is_tiled:
        raise TfbachError(
            "It is a TIFF with no tiles, so not a slide. Save it as a tiled, pyramidal TIFF."
        )
    levels = [scan.series]
    # Another series is a level only if it is marked as one, or is Aperio's. Else it is a scene.
    for series in tiff.series:
        for level in series.levels:
            page = level.keyframe
            is_marked = series is scan.series or (page.is_reduced and not page.is_subifd)
            is_alike = page.is_tiled and len(level) == len(scan.series)
            if (is_marked or tiff.is_svs) and is_alike and is_reduction(page, scan.page):
                levels.append(level)
    for level in levels:
        check_colours(level.keyframe)
        if len(level.keyframe.dataoffsets) < math.prod(level.keyframe.chunked):
            raise ValueError("it lists fewer tiles than its size needs")
        _ = level.keyframe.decode  # Built on first use, which is not thread-safe.
    return sorted(levels, key=lambda level: -level.keyframe.imagewidth)
