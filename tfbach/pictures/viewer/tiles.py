"""The JPEG tiles that the viewer holds. A tile at zoom -k has a pixel for 2**k of the slide's."""

from collections.abc import Sequence
from math import ceil, log2

import cv2
import numpy as np

from tfbach import progress
from tfbach.evaluation.inline import jpeg_address
from tfbach.evaluation.patch_map import PatchMap
from tfbach.imaging.slides import Slide

TILE = 512
FINEST_MPP = 0.5
# The finest level that covers all the tissue has at most this many tiles, or about 60 MB.
MOST_TILES = 800
# The coarsest levels cover the glass too, so that tissue which the mask missed can be seen.
_WHOLE_LEVELS = 3
_QUALITY = 72


class Tiles:
    """A pyramid of the tissue, with the finest detail around some cells.

    Attributes:
        addresses: Each tile as a `data:` address, under the key `zoom/column/row`.
        finest: The finest level, as k.
        complete: The finest level that covers all the tissue.
        coarsest: The level at which one tile holds the slide.
    """

    def __init__(self, slide: Slide, mapped: PatchMap, detailed: Sequence[tuple[int, int]]) -> None:
        self._slide, self._side = slide, mapped.side
        self.addresses: dict[str, str] = {}
        self.coarsest = max(0, ceil(log2(max(slide.size) / TILE)))
        self.finest = int(np.clip(round(log2(FINEST_MPP / mapped.mpp)), 0, self.coarsest))
        levels, tissue = range(self.finest, self.coarsest + 1), np.argwhere(mapped.tissue)
        self._wanted = {level: self._over(tissue, level) for level in levels}
        self.complete = next(level for level in levels if len(self._wanted[level]) <= MOST_TILES)
        self._overview = slide.thumbnail(TILE * 2 ** (_WHOLE_LEVELS - 1))
        with progress.task("Drawing the map", len(self._wanted[self.complete])) as self._advance:
            self._built(self.coarsest, 0, 0)
        for level in range(self.finest, self.complete):
            for row, col in self._over(np.reshape(detailed, (-1, 2)), level):
                self._keep(level, row, col, self._read(level, row, col))

    def _over(self, cells: np.ndarray, level: int) -> set[tuple[int, int]]:
        """Returns the tiles of a level that lie under some cells."""
        steps = np.linspace(0, 0.999, ceil(self._side / (TILE << level)) + 1)
        points = cells[:, None] + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
        inside = np.minimum(points.reshape(-1, 2) * self._side, np.subtract(self._slide.size, 1))
        return {(row, col) for row, col in (inside // (TILE << level)).astype(int).tolist()}

    def _built(self, level: int, row: int, col: int) -> np.ndarray:
        """Returns a tile, which is shrunk from those below it so that the slide is read once."""
        is_wanted = (row, col) in self._wanted[level]
        if level == self.complete and is_wanted:
            tile = self._read(level, row, col)
            self._advance(1)
        elif level > self.complete and (is_wanted or level > self.coarsest - _WHOLE_LEVELS + 1):
            below = [
                [self._built(level - 1, 2 * row + r, 2 * col + c) for c in (0, 1)] for r in (0, 1)
            ]
            joined = np.vstack(list(map(np.hstack, below)))
            tile = cv2.resize(joined, (TILE, TILE), interpolation=cv2.INTER_AREA)
        else:
            tile = self._from_overview(level, row, col)
        if is_wanted or level > self.coarsest - _WHOLE_LEVELS:
            self._keep(level, row, col, tile)
        return tile

    def _read(self, level: int, row: int, col: int) -> np.ndarray:
        corner = np.array([col, row]) * float(TILE << level)
        return self._slide.window(corner, np.eye(2) * 2**level, (TILE, TILE))

    def _from_overview(self, level: int, row: int, col: int) -> np.ndarray:
        down, across = np.divide(self._overview.shape[:2], self._slide.size) * 2**level
        to_overview = np.array([[across, 0, col * TILE * across], [0, down, row * TILE * down]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._overview, to_overview, (TILE, TILE), None, flags, 0, (255,) * 3)

    def _keep(self, level: int, row: int, col: int, tile: np.ndarray) -> None:
        self.addresses[f"{-level}/{col}/{row}"] = jpeg_address(tile, _QUALITY)
