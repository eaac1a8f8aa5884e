"""A picture of how one sample becomes a sequence: outline, upright crop, grid and scan."""

import functools
import math
from pathlib import Path

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from shapely.geometry.base import BaseGeometry

from tfbach.cohort.kinds.region import RegionSample
from tfbach.cohort.sample import Sample
from tfbach.evaluation.inline import ShownFigure
from tfbach.evaluation.patch_map import outline_of
from tfbach.evaluation.plots import short_title
from tfbach.imaging.grids import PatchGrid, Tiling
from tfbach.imaging.regions import Layout
from tfbach.imaging.shapes import Size
from tfbach.imaging.slides import Slide, open_slide
from tfbach.pictures.fonts import legible

_SIDE = 800
_OUTLINE, _GRID, _SCAN = "#00e676", "#241f2e", "#ffd600"


def preview_figure(sample: Sample, tiling: Tiling, order: np.ndarray) -> Figure:
    """Draws a sample's grid and scan path or a slide's tissue, and a region's place on its slide.

    Args:
        sample: A sample of any kind.
        tiling: How the sample is cut.
        order: The scan, as the sample's patches in reading order.
    """
    outlined = isinstance(sample, RegionSample)
    figure = ShownFigure(figsize=(14, 5.5) if outlined else (8, 6.5), layout="constrained")
    title = sample.id if sample.label is None else f"{sample.id} ({sample.label})"
    figure.suptitle(short_title(title), parse_math=False)
    *context, crop = figure.subplots(1, 3 if outlined else 1, squeeze=False)[0]
    height, width = np.divide(sample.view_size(tiling), tiling.patch)
    crop.imshow(sample.picture(_SIDE, tiling), extent=(0, width, height, 0))
    if isinstance(sample, RegionSample):
        _draw_region(sample, sample.layout(tiling), context[0], context[1], crop)
    if (grid := sample.grid(tiling)).occupied is None:
        _draw_scan(crop, grid.shape, order)
    else:
        _draw_tissue(crop, grid)
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[])
    return legible(figure)


def _draw_tissue(axes: Axes, grid: PatchGrid) -> None:
    """Outlines the patches that are read, and greys out the rest."""
    glass = np.isnan(grid.spread(np.ones(len(grid))))
    veil = glass[..., None] * to_rgba(_GRID, 0.15)
    axes.imshow(veil, extent=(0, grid.cols, grid.rows, 0), interpolation="nearest")
    _draw_rings(axes, outline_of(~glass), _OUTLINE)
    axes.set_title(f"{len(grid):,} patches of tissue, in a grid of {grid.rows} × {grid.cols}")


@functools.lru_cache(maxsize=1)
def _overview(path: Path, digest: str) -> np.ndarray:
    """Reads a slide's thumbnail once for all its regions. The digest keeps it from going stale."""
    with open_slide(path) as slide:
        return slide.thumbnail(_SIDE)


def _draw_region(sample: RegionSample, layout: Layout, whole: Axes, near: Axes, crop: Axes) -> None:
    region, (height, width) = sample.region, sample.size
    covered = region.outline if region.mosaic else layout.footprint()
    whole.imshow(_overview(sample.path, sample.digest), extent=(0, width, height, 0))
    whole.set_title("Slide")
    with sample.open() as slide:
        _draw_surroundings(near, slide, shapely.GeometryCollection([covered, region.outline]))
    near.set_title("Outline and crop")
    for axes in (whole, near):
        _draw_rings(axes, covered, _GRID)
        _draw_rings(axes, region.outline, _OUTLINE)
    if not region.mosaic:
        _draw_rings(crop, _on_grid(region.outline, layout), _OUTLINE)


def _draw_surroundings(axes: Axes, slide: Slide, area: BaseGeometry) -> None:
    low, high = np.reshape(area.bounds, (2, 2))
    side = 1.1 * max(high - low)
    left, top = corner = (low + high - side) / 2
    picture = slide.window(corner, np.eye(2) * side / _SIDE, (_SIDE, _SIDE))
    axes.imshow(picture, extent=(left, left + side, top + side, top))


def _on_grid(outline: BaseGeometry, layout: Layout) -> BaseGeometry:
    inverse = np.linalg.inv(layout.axes * layout.patch)
    return shapely.transform(outline, lambda points: (points - layout.origin) @ inverse.T)


def _draw_rings(axes: Axes, area: BaseGeometry, colour: str) -> None:
    rings = [shapely.get_coordinates(r) for r in shapely.get_rings(shapely.get_parts(area))]
    axes.add_collection(LineCollection(rings, colors=colour, linewidths=1.4), autolim=False)


def _draw_scan(axes: Axes, grid: Size, order: np.ndarray) -> None:
    rows, cols = grid
    weight = min(1.0, 3 / math.sqrt(max(grid)), 30 / max(grid))
    axes.hlines(range(rows + 1), 0, cols, colors=_GRID, linewidths=0.7 * weight)
    axes.vlines(range(cols + 1), 0, rows, colors=_GRID, linewidths=0.7 * weight)
    y, x = np.add(np.divmod(order, cols), 0.5)
    edged = [withStroke(linewidth=2.8 * weight, foreground=_GRID)]
    axes.plot(x, y, color=_SCAN, linewidth=1.6 * weight, path_effects=edged)
    for index, marker in ((-1, "s"), (0, "o")):
        axes.plot(x[index], y[index], marker, color=_SCAN, markeredgecolor=_GRID, clip_on=False)
    axes.set(xlim=(0, cols), ylim=(rows, 0), title=f"{rows} × {cols} patches, scanned from ● to ■")
