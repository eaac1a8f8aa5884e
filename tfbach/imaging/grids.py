"""How a sample is cut into patches, and how the views of one sample line up.

Every view of a sample shows the same pixels, its footprint. A view resizes the footprint, mirrors
it at the right and the bottom to fill whole patches, and cuts it. `mirrored` and `covering` state
those rules for NumPy arrays and TensorFlow tensors alike, so that exports follow them too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from tfbach.imaging.shapes import PATCH, Size, grid_shape, scaled_size

if TYPE_CHECKING:
    from tfbach.config import Settings

# A multiple of the model's pixel size, or "whole" for the footprint resized to one patch.
Downsample = int | Literal["whole"]
# The most cells that the grid of a slide or a feature file may have: 25 × 25 cm at 20×.
MOST_CELLS = 4_000_000


@dataclass(frozen=True)
class Tiling:
    """How one view cuts samples into patches.

    Attributes:
        scale: The model's pixel size in µm, or None to take every file as it is.
        patch: The side of a patch in pixels.
        finest: The model's finest downsample, in whose patches a slide's tissue is found.
    """

    scale: float | None = None
    patch: int = PATCH
    downsample: Downsample = 1
    finest: int = 1

    @classmethod
    def of(cls, settings: Settings, downsample: Downsample = 1) -> Self:
        """Returns the tiling of resolved settings, by default at the model's own scale."""
        finest = next((factor for factor in settings.factors if factor != "whole"), 1)
        if downsample != "whole":
            finest = min(finest, downsample)
        return cls(settings.scale, settings.patch_size, downsample, finest)

    def view_size(self, size: Size, zoom: float = 1) -> Size:
        """Returns the size in this view of a footprint that `zoom` brings to the model's scale."""
        if self.downsample == "whole":
            return self.patch, self.patch
        return scaled_size(size, zoom / self.downsample)

    def grid(self, view_size: Size) -> PatchGrid:
        """Returns the full grid of patches that covers a view of this size."""
        return _full_grid(*grid_shape(view_size, self.patch), self.downsample)


def tilings_of(settings: Settings) -> list[Tiling]:
    """Returns the tiling of each downsample in resolved settings, finest first."""
    return [Tiling.of(settings, downsample) for downsample in settings.factors]


def cell_tiling(settings: Settings) -> Tiling:
    """Returns the finest tiling that has a fixed scale, in whose patches a map is drawn."""
    return Tiling.of(settings, Tiling.of(settings, "whole").finest)


@dataclass(frozen=True, eq=False)
class PatchGrid:
    """The patches that a sample has in one view. Cells are counted row by row.

    Attributes:
        occupied: The cell of each patch, or None if every cell has one, in order. A slide lists
            its cells of tissue in order. A feature file may list cells in any order, or twice.
    """

    rows: int
    cols: int
    downsample: Downsample = 1
    occupied: np.ndarray | None = None

    def __len__(self) -> int:
        return self.rows * self.cols if self.occupied is None else len(self.occupied)

    @property
    def shape(self) -> Size:
        """Rows and columns."""
        return self.rows, self.cols

    def cells(self, patches: np.ndarray | range | None = None) -> np.ndarray:
        """Returns the cells of these patches, or of all."""
        numbers = np.arange(len(self)) if patches is None else np.asarray(patches)
        return numbers if self.occupied is None else self.occupied[numbers]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Returns a value for each patch as `(rows, cols)`: NaN where there is none, else a sum."""
        sums = np.bincount(self.cells(), values, self.rows * self.cols)
        return np.where(np.bincount(self.cells(), None, len(sums)), sums, np.nan).reshape(
            self.shape
        )

    def patches_over(self, fine: PatchGrid, patches: np.ndarray) -> np.ndarray:
        """Returns the patch of this grid that lies over each of these patches of a finer grid."""
        if fine is self:
            return patches
        factors = fine.downsample, self.downsample
        cells = covering(fine.cells(patches), fine.shape, self.shape, *factors)
        return cells if self.occupied is None else np.searchsorted(self.occupied, cells)


_full_grid = lru_cache(maxsize=1024)(PatchGrid)  # The tiles of a cohort then share one.


def stacked(grids: Sequence[PatchGrid]) -> PatchGrid:
    """Returns the grid of several grids' patches, each grid below the last, with a row between."""
    cols, tops = max(grid.cols for grid in grids), np.cumsum([0, *(g.rows + 1 for g in grids)])
    places = [np.divmod(grid.cells(), grid.cols) for grid in grids]
    cells = [(top + row) * cols + col for top, (row, col) in zip(tops, places, strict=False)]
    return PatchGrid(int(tops[-1]) - 1, cols, grids[0].downsample, np.concatenate(cells))


def mirrored(positions: Any, length: Any) -> Any:
    """Maps positions along an axis onto its `length` pixels, by mirroring at the far edge.

    Example:
        >>> mirrored(np.arange(8), 3).tolist()
        [0, 1, 2, 2, 1, 0, 0, 1]
    """
    folded = positions % (2 * length)
    return _lesser(folded, 2 * length - 1 - folded)


def covering(
    cells: Any, fine: Any, coarse: Any, fine_factor: Downsample, coarse_factor: Downsample
) -> Any:
    """Returns the cell of a coarse grid that holds the top left corner of each fine cell.

    Args:
        cells: Cells of the fine grid, counted row by row.
        fine: The fine grid's rows and columns.
        coarse: The coarse grid's rows and columns.
        fine_factor: The fine grid's downsample.
        coarse_factor: The coarse grid's downsample.

    Example:
        >>> covering(np.arange(6), (6, 1), (2, 1), 1, 4).tolist()
        [0, 0, 0, 0, 1, 1]
    """
    if coarse_factor == "whole":
        return cells * 0
    # A footprint that ends a pixel into a fine cell can round to a coarse view that ends before it.
    row, col = (
        _lesser(index * fine_factor // coarse_factor, coarse[axis] - 1)
        for axis, index in enumerate((cells // fine[1], cells % fine[1]))
    )
    return row * coarse[1] + col


def _lesser(a: Any, b: Any) -> Any:
    """The minimum of integers, in operators that both arrays and tensors have."""
    return (a + b - abs(a - b)) // 2
