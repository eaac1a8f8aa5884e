"""The features of windows on a slide, each as if the window were an image of its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from tfbach.cohort.kinds.region import RegionSample
from tfbach.cohort.kinds.slide import SlideSample
from tfbach.cohort.sample import Sample
from tfbach.errors import refuse
from tfbach.extraction.extract import extract
from tfbach.extraction.grids import ArrayGrid, JoinedGrid
from tfbach.extraction.views import View, encode_views
from tfbach.imaging.grids import PatchGrid, Tiling
from tfbach.imaging.regions import Region

CANNOT_MAP = "The slide cannot be mapped"
_UPRIGHT = 90.0

Window = tuple[slice, ...]  # Rows and columns of cells.


class SlideFeatures:
    """Gives the features of any rectangle of a slide's cells.

    The views at the cells' own scale are those of the whole slide, so overlapping windows share
    them, and so does training on that slide. A coarser view is encoded for each window, since it
    must show that window and nothing around it, as it did for every training sample.

    Args:
        slide: The slide.
        tiling: The tiling whose patches are the cells.
        views: The model's views.
        folder: Where to keep the features.

    Attributes:
        tissue: Which cells are tissue, as `(rows, cols)`.
    """

    def __init__(
        self, slide: SlideSample, tiling: Tiling, views: Sequence[View], folder: Path
    ) -> None:
        self._slide, self._tiling, self._folder = slide, tiling, folder
        self._fine = [view for view in views if view.tiling == tiling]
        self._coarse = [view for view in views if view.tiling != tiling]
        grid = slide.grid(tiling)
        # Each cell's patch, or -1 off the tissue.
        self._patches = np.nan_to_num(grid.spread(np.arange(len(grid))), nan=-1).astype(int)
        self.tissue = self._patches >= 0
        (self._features,) = self._extract([slide], self._fine)
        white = np.full((1, tiling.patch, tiling.patch, 3), 255, np.uint8)
        self._glass = [features[0] for features in encode_views(self._fine, white)]

    def of_windows(self, windows: Sequence[Window]) -> list[JoinedGrid]:
        """Returns the features of each window, given as its rows and its columns of cells."""
        coarse = self._extract([self._as_region(window) for window in windows], self._coarse)
        return [
            JoinedGrid((*self._fine_parts(window), *own.parts))
            for window, own in zip(windows, coarse, strict=True)
        ]

    def _extract(self, samples: Sequence[Sample], views: Sequence[View]) -> list[JoinedGrid]:
        grids, problems = extract(samples, views, self._folder)
        refuse(problems[:1], CANNOT_MAP)
        return [grid for _, grid in grids]

    def _as_region(self, window: Window) -> RegionSample:
        side, (rows, cols) = self._slide.cell_side(self._tiling), window
        box = shapely.box(*np.multiply([cols.start, rows.start, cols.stop, rows.stop], side))
        return RegionSample.on(self._slide, region=Region("window", None, box, angle=_UPRIGHT))

    def _fine_parts(self, window: Window) -> list:
        own = self._patches[window]
        grid, parts = PatchGrid(len(own), own.shape[1], self._tiling.downsample), []
        for (treatment, tissue), glass in zip(self._features.parts, self._glass, strict=True):
            features = np.tile(glass, (own.size, 1))
            features[own.ravel() >= 0] = tissue.read(own[own >= 0])
            parts.append((treatment, ArrayGrid(features, grid)))
        return parts
