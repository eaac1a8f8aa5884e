"""Samples that are a file of features, which another tool extracted from a slide."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import ceil, sqrt
from typing import Any, ClassVar

import cv2
import numpy as np

from tfbach.cohort.sample import BAG_DEFAULTS, Sample, Tiler
from tfbach.errors import TfbachError
from tfbach.imaging.feature_files import FeatureHeader, FeatureSource, read_features, read_header
from tfbach.imaging.grids import MOST_CELLS, PatchGrid, Tiling
from tfbach.imaging.shapes import Size, scaled_size

_PATCH_COLOUR, _GLASS = (214, 206, 224), (255, 255, 255)


@dataclass(frozen=True, kw_only=True)
class FeatureSample(Sample):
    """A feature file. It has no pixels, so its picture shows only where its patches lie.

    Attributes:
        patches: The nearest cell of each patch, in the file's order. Any tiling has this grid.
    """

    kind: ClassVar[str] = "feature file"
    on_slide: ClassVar[bool] = True
    is_bag: ClassVar[bool] = True
    defaults: ClassVar[Mapping[str, Any]] = BAG_DEFAULTS

    source: FeatureSource
    patches: PatchGrid = field(compare=False, repr=False)

    @property
    def feature_source(self) -> FeatureSource:
        return self.source

    def view_size(self, tiling: Tiling) -> Size:
        return self.patches.rows * tiling.patch, self.patches.cols * tiling.patch

    def grid(self, tiling: Tiling) -> PatchGrid:
        return self.patches

    def coordinates(self, tiling: Tiling) -> np.ndarray:
        corners = read_header(self.path).corners
        return np.full((len(self.patches), 2), np.nan) if corners is None else corners

    def features(self) -> np.ndarray:
        """Reads the features, and refuses any that are not finite."""
        features = read_features(self.path)
        if not np.isfinite(features).all():
            raise TfbachError(
                f"{self.path}: has features that are NaN or infinite, first in row "
                f"{np.isfinite(features).all(axis=1).argmin():,}. Extract them again, in float32."
            )
        return features

    def open(self) -> AbstractContextManager[Any]:
        raise self._no_pixels()

    def read_patches(self, file: Any, tiling: Tiling, span: range, tile: Tiler) -> np.ndarray:
        raise self._no_pixels()

    def decoded(self, tiling: Tiling) -> Iterator[np.ndarray]:
        yield self.features()

    def picture(self, max_side: int, tiling: Tiling) -> np.ndarray:
        empty = np.isnan(self.patches.spread(np.ones(len(self.patches))))
        cells = np.where(empty[..., None], _GLASS, _PATCH_COLOUR).astype(np.uint8)
        size = scaled_size(self.patches.shape, max_side / max(self.patches.shape))
        return cv2.resize(cells, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def _no_pixels(self) -> TfbachError:
        return TfbachError(
            f"{self.path}: is a feature file, and this needs pixels. Give the slide itself, or use "
            "a run that was trained on such files."
        )


def grid_of(header: FeatureHeader) -> PatchGrid:
    """Places a file's patches in the grid of their usual spacing, or in a square if it has none."""
    if header.corners is None:
        side = ceil(sqrt(header.patches))
        return PatchGrid(ceil(header.patches / side), side, 1, np.arange(header.patches))
    points = header.corners.astype(float) - header.corners.min(axis=0)
    gaps = []
    for along, across in (points.T, points.T[::-1]):
        order = np.lexsort((along, across))
        gaps.append(np.diff(along[order])[np.diff(across[order]) == 0])
    steps = np.concatenate(gaps)
    # Patches that share no row or column get about a cell each.
    scattered = points.max() / sqrt(len(points)) or 1
    step = np.quantile(steps[steps > 0], 0.25, method="lower") if steps.any() else scattered
    cols, rows = np.rint(points / max(step, points.max() / (sqrt(MOST_CELLS) - 1))).astype(int).T
    width = int(cols.max()) + 1
    return PatchGrid(int(rows.max()) + 1, width, 1, (rows * width + cols).astype(np.int32))
