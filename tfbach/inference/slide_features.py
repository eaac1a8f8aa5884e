"""The features of all the tissue on a slide, from which any window can be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np
import shapely

from tfbach.cohort.sample import Sample
from tfbach.errors import refuse
from tfbach.extraction.extract import extract
from tfbach.extraction.grids import ArrayGrid, Grid, JoinedGrid
from tfbach.extraction.views import View, encode_views
from tfbach.imaging.regions import Region
from tfbach.imaging.shapes import PATCH

# A block is one entry of the cache, and so the most that a kill can cost.
BLOCK_SIDE = 16
_UPRIGHT = 90.0


@dataclass(frozen=True)
class _Layer:
    """One view's features.

    Attributes:
        ratio: The finest downsample and its own.
        places: For each cell of its own grid, its block and its place there; -1 off the tissue.
        blank: The features of a white patch, which stand for those cells.
    """

    view: View
    ratio: tuple[int, int]
    places: np.ndarray
    blocks: list[Grid]
    blank: np.ndarray

    def window(self, rows: np.ndarray, cols: np.ndarray) -> ArrayGrid:
        own = (cells * self.ratio[0] // self.ratio[1] for cells in (rows, cols))
        block, place = np.moveaxis(self.places[np.ix_(*own)], -1, 0)
        features = np.tile(self.blank, (*block.shape, 1))
        for number in np.unique(block[block >= 0]):
            features[block == number] = self.blocks[number].read(place[block == number])
        return ArrayGrid(features)


class SlideFeatures:
    """Encodes each patch of tissue once in each view, and keeps the features on disk.

    Args:
        slide: A sample of the whole slide.
        tissue: Which cells of the finest grid are tissue.
        scale: The model's pixel size.
        views: The model's.
        folder: Where to keep the features. By default, the cache.
    """

    def __init__(
        self,
        slide: Sample,
        tissue: np.ndarray,
        scale: float | None,
        views: Sequence[View],
        folder: Path | None,
    ) -> None:
        self._layers = []
        for downsample, of_scale in groupby(views, attrgetter("downsample")):
            some, ratio = list(of_scale), (views[0].downsample, downsample)
            cells = np.unique(np.argwhere(tissue) * ratio[0] // ratio[1], axis=0)
            places = np.full((*tissue.shape, 2), -1, np.int32)
            blocks = []
            for number, own in enumerate(_in_blocks(cells)):
                places[*own.T] = np.column_stack([np.full(len(own), number), np.arange(len(own))])
                region = _mosaic(own, PATCH / slide.zoom(scale, downsample))
                blocks.append(replace(slide, region=region))
            grids, problems = extract(blocks, scale, some, folder)
            refuse(problems[:1], "The slide cannot be mapped")
            blanks = encode_views(some, np.full((1, PATCH, PATCH, 3), 255, np.uint8))
            for n, (view, blank) in enumerate(zip(some, blanks, strict=True)):
                files = [grid.parts[n][1] for _, grid in grids]
                self._layers.append(_Layer(view, ratio, places, files, blank[0]))

    def window(self, rows: slice, cols: slice) -> JoinedGrid:
        """Returns the features of a rectangle of the finest grid."""
        cells = np.r_[rows], np.r_[cols]
        return JoinedGrid(
            tuple((each.view.treatment, each.window(*cells)) for each in self._layers)
        )


def cell_boxes(cells: np.ndarray, side: float) -> np.ndarray:
    """Returns the squares on the slide of cells that are given as rows of (row, column)."""
    (top, left), (bottom, right) = cells.T * side, (cells.T + 1) * side
    return shapely.box(left, top, right, bottom)


def _in_blocks(cells: np.ndarray) -> list[np.ndarray]:
    _, block, counts = np.unique(cells // BLOCK_SIDE, False, True, True, axis=0)
    return np.split(cells[np.argsort(block.ravel(), kind="stable")], np.cumsum(counts)[:-1])


def _mosaic(cells: np.ndarray, side: float) -> Region:
    name = "at x {1:.0f}, y {0:.0f}".format(*cells[0] * side)
    outline = shapely.multipolygons(cell_boxes(cells, side))
    return Region(name, None, outline, angle=_UPRIGHT, mosaic=(1, len(cells)))
