"""Finding tissue on a slide, and sampling the part of it that nobody outlined."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
import shapely

from tfbach.imaging.regions import Region, region_grid, upright_axes
from tfbach.imaging.shapes import PATCH, Size
from tfbach.imaging.slides import Slide

MASK_SIDE = 2048
MIN_TISSUE = 0.75
MAX_NORMAL_SIDE = 16

_PHOTO_GRID = (8, 6)
_ATTEMPTS = 100
_MIN_STAIN = 6
_MAX_GREEN_OVER_RED = 15
# Points spread over a square of side 1, at which a window's share of tissue is measured.
_PROBES = (np.indices((12, 12)).reshape(2, -1).T + 0.5) / 12 - 0.5
_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def tissue_mask(slide: Slide) -> tuple[np.ndarray, float]:
    """Returns a coarse mask of H&E-stained tissue, and the slide's pixels per mask pixel."""
    picture = slide.thumbnail(min(MASK_SIDE, max(1, max(slide.size) // 8)))
    red, green, blue = np.moveaxis(cv2.blur(picture, (3, 3)).astype(np.int16), -1, 0)
    # Both stains absorb green; glass and shadow are grey; blue and green pens absorb red. The
    # thresholds are fixed, since Otsu's would split a slide that is all tissue or all glass.
    stained = ((red + blue) // 2 - green > _MIN_STAIN) & (green - red < _MAX_GREEN_OVER_RED)
    closed = cv2.morphologyEx(stained.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return closed.astype(bool), max(slide.size) / max(closed.shape)


def normal_regions(
    slide: Slide,
    annotated: Sequence[Region],
    zoom: float,
    *,
    mode: Literal["windows", "scattered"],
    count: int,
    seed: int,
) -> list[Region]:
    """Samples unannotated tissue. A slide that has little of it gives fewer than `count` regions.

    Samples take their grids from the annotated regions and lie at random angles, so that neither
    their length nor their sharpness gives the class away.

    Args:
        slide: The slide.
        annotated: Placed regions to keep clear of.
        zoom: Output pixels per slide pixel.
        mode: Whether a sample is one window, or patches from all over the slide.
        count: The number of samples wanted.
        seed: Seed of the sampling.
    """
    rng = np.random.default_rng(seed)
    free = _FreeTissue(slide, annotated, PATCH / zoom, rng)
    grids = [region_grid(region, zoom) for region in annotated] or [_PHOTO_GRID]
    take = _window if mode == "windows" else _scattered
    regions: list[Region] = []
    while len(regions) < count:
        grid = np.minimum(grids[rng.integers(len(grids))], MAX_NORMAL_SIDE)
        region = take(free, (int(grid[0]), int(grid[1])), float(rng.uniform(-90, 90)))
        if region is None:
            break
        regions.append(replace(region, id=f"normal-{len(regions) + 1}"))
    return regions


class _FreeTissue:
    """The tissue that is neither annotated nor taken yet."""

    def __init__(
        self, slide: Slide, annotated: Sequence[Region], patch: float, rng: np.random.Generator
    ) -> None:
        self._mask, self._step = tissue_mask(slide)
        self._slide = shapely.box(0, 0, slide.size[1], slide.size[0])
        self._patch = patch
        self._rng = rng
        # Outlines are drawn loosely, and a hole in a tumour is no evidence of normal tissue.
        parts = shapely.get_parts([region.outline for region in annotated])
        filled = shapely.polygons(shapely.get_exterior_ring(parts))
        self._annotated = shapely.union_all(shapely.buffer(filled, patch / 4))
        shapely.prepare(self._annotated)
        self._taken: list[shapely.Polygon] = []
        spots = (np.argwhere(self._mask)[:, ::-1] + 0.5) * self._step
        self._spots = rng.permutation(spots)[:50_000]
        self._spots = self._spots[~shapely.contains_xy(self._annotated, self._spots)]

    def take(self, grid: Size, angle: float) -> shapely.Polygon | None:
        """Claims a rectangle of patches at a random place, if one can be found."""
        sides = upright_axes(angle) * (grid[1], grid[0]) * self._patch
        for _ in range(_ATTEMPTS if len(self._spots) else 0):
            centre = self._rng.choice(self._spots)
            window = shapely.Polygon(centre + _SQUARE @ sides.T)
            if self._is_clear(window) and self._tissue(centre + _PROBES @ sides.T) >= MIN_TISSUE:
                self._taken.append(window)
                return window
        return None

    def _is_clear(self, window: shapely.Polygon) -> bool:
        return (
            self._slide.covers(window)
            and not self._annotated.intersects(window)
            and not shapely.intersects(window, self._taken).any()
        )

    def _tissue(self, points: np.ndarray) -> float:
        cols, rows = np.minimum(points // self._step, np.array(self._mask.shape[::-1]) - 1).T
        return self._mask[rows.astype(int), cols.astype(int)].mean()


def _shrinking(grid: Size) -> Iterator[Size]:
    yield grid
    while grid != (1, 1):
        grid = max(1, grid[0] * 2 // 3), max(1, grid[1] * 2 // 3)
        yield grid


def _window(free: _FreeTissue, grid: Size, angle: float) -> Region | None:
    for smaller in _shrinking(grid):
        if window := free.take(smaller, angle):
            return Region("", None, window, angle=angle)
    return None


def _scattered(free: _FreeTissue, grid: Size, angle: float) -> Region | None:
    patches: list[shapely.Polygon] = []
    while len(patches) < grid[0] * grid[1] and (patch := free.take((1, 1), angle)):
        patches.append(patch)
    for rows, cols in _shrinking(grid):
        if rows * cols <= len(patches):
            outline = shapely.MultiPolygon(patches[: rows * cols])
            return Region("", None, outline, angle=angle, mosaic=(rows, cols))
    return None
