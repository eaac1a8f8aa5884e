"""Samples that are part of a slide: a crop, such as an outlined region."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tfbach.cohort.sample import Sample, Tiler
from tfbach.errors import TfbachError
from tfbach.imaging.grids import Tiling
from tfbach.imaging.patches import crop_picture, read_patches
from tfbach.imaging.regions import Layout, Region, region_grid, region_layout
from tfbach.imaging.shapes import PATCH, Size
from tfbach.imaging.slides import Slide, open_slide

PIXELS_A_READ = 32 * PATCH**2


@dataclass(frozen=True)
class SlideCrop(Sample):
    """What the kinds on a slide share: a footprint that is an upright crop, read in pieces."""

    on_slide: ClassVar[bool] = True

    @abstractmethod
    def layout(self, tiling: Tiling) -> Layout:
        """Returns where the footprint lies on the slide."""

    def view_size(self, tiling: Tiling) -> Size:
        return tiling.view_size(self.layout(tiling).size)

    def coordinates(self, tiling: Tiling) -> np.ndarray:
        layout = self.layout(tiling)
        return layout.on_slide(self._corners(tiling, layout.size))

    def open(self) -> Slide:
        return open_slide(self.path)

    def reads(self, tiling: Tiling, span: range) -> list[range]:
        count = max(1, PIXELS_A_READ // tiling.patch**2)
        return [span[start : start + count] for start in range(0, len(span), count)]

    def read_patches(
        self, file: Slide, tiling: Tiling, span: range, tile: Tiler | None = None
    ) -> np.ndarray:
        layout, cells = self.layout(tiling), self.grid(tiling).cells(span)
        try:
            return read_patches(file, layout, self.view_size(tiling), cells)
        except TfbachError as error:
            raise TfbachError(f"Reading {self.id} from {error}") from error

    def decoded(self, tiling: Tiling) -> Iterator[np.ndarray]:
        with self.open() as slide:
            for span in self.reads(tiling, range(len(self.grid(tiling)))):
                yield self.read_patches(slide, tiling, span)

    def picture(self, max_side: int, tiling: Tiling) -> np.ndarray:
        with self.open() as slide:
            return crop_picture(slide, self.layout(tiling), max_side)


@dataclass(frozen=True, kw_only=True)
class RegionSample(SlideCrop):
    """An outlined region. Its footprint is the paper's upright box around the outline.

    Attributes:
        region: The outline, in pixels of the slide's finest level.
    """

    kind: ClassVar[str] = "region"
    defaults: ClassVar[dict[str, Any]] = {"optimizer": "rmsprop", "dropout": 0.5}  # The paper's.

    region: Region

    @property
    def content(self) -> str:
        return f"{self.digest}-{self.region.key()}"

    @property
    def file_id(self) -> str:
        return self.id.removesuffix(f"#{self.region.id}")

    def layout(self, tiling: Tiling) -> Layout:
        return region_layout(self.region, self.zoom(tiling.scale), tiling.patch)

    def view_size(self, tiling: Tiling) -> Size:
        # Not through `layout`, so that `inspect` can list a region that is too large to read.
        rows, cols = region_grid(self.region, self.zoom(tiling.scale), tiling.patch)
        return tiling.view_size((rows * tiling.patch, cols * tiling.patch))
