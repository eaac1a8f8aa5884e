"""Samples that are all the tissue of a slide."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, prod
from typing import Any, ClassVar

import imagecodecs
import numpy as np

from tfbach.cohort.kinds.region import SlideCrop
from tfbach.cohort.sample import BAG_DEFAULTS
from tfbach.errors import TfbachError
from tfbach.files import digest_of
from tfbach.imaging.grids import MOST_CELLS, PatchGrid, Tiling, covering
from tfbach.imaging.regions import Layout
from tfbach.imaging.shapes import Size
from tfbach.imaging.tissue import tissue_cells

# The patches in one file of the cache, and so the most work that a kill can cost.
PIECE = 512


@dataclass(frozen=True, kw_only=True)
class SlideSample(SlideCrop):
    """A slide's patches of tissue. Its footprint is the whole slide, and glass has no patch.

    A coarser view has the patches that lie over those of the model's finest view.

    Attributes:
        mask: The slide's tissue mask, as a PNG file.
    """

    kind: ClassVar[str] = "slide"
    is_bag: ClassVar[bool] = True
    defaults: ClassVar[Mapping[str, Any]] = BAG_DEFAULTS

    mask: bytes = field(default=b"", repr=False)
    _grids: dict[Tiling, PatchGrid] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def content(self) -> str:
        return f"{self.digest}-tissue"

    def cell_side(self, tiling: Tiling) -> float:
        """Returns the side of the finest view's patches in the slide's pixels."""
        return tiling.patch * tiling.finest / self.zoom(tiling.scale)

    def layout(self, tiling: Tiling) -> Layout:
        rows, cols = (length * tiling.finest for length in self._cell_shape(tiling))
        return Layout((rows, cols), tiling.patch, np.eye(2) / self.zoom(tiling.scale), np.zeros(2))

    def grid(self, tiling: Tiling) -> PatchGrid:
        if tiling not in self._grids:
            if prod(own := self._cell_shape(tiling)) > MOST_CELLS:
                raise TfbachError(
                    f"{self.path}: has {prod(own):,} patches at the model's scale, and a slide may "
                    f"have {MOST_CELLS:,}. Check its pixel size, --mpp and --patch-size."
                )
            mask = imagecodecs.png_decode(self.mask)
            cells = np.flatnonzero(tissue_cells(mask, self.size, self.cell_side(tiling)))
            shape = super().grid(tiling).shape
            over = covering(cells, own, shape, tiling.finest, tiling.downsample)
            occupied = np.unique(over).astype(np.int32)
            self._grids[tiling] = PatchGrid(*shape, tiling.downsample, occupied)
        return self._grids[tiling]

    def pieces(self, tiling: Tiling) -> list[tuple[range, str]]:
        grid = self.grid(tiling)
        spans = [range(len(grid))[start : start + PIECE] for start in range(0, len(grid), PIECE)]
        return [
            (span, f"{self.digest}-{digest_of([tiling.finest, grid.cells(span).tolist()])}")
            for span in spans
        ]

    def _cell_shape(self, tiling: Tiling) -> Size:
        rows, cols = (ceil(length / self.cell_side(tiling)) for length in self.size)
        return rows, cols
